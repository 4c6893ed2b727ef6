"""One package for each engine. The rest of layergate finds them through the entry point `layergate.engines`."""
