"""Configuration, layers, lineage and asset levels, as plain data."""
