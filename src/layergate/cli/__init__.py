"""The `layergate` command: arguments in, rendering out."""
