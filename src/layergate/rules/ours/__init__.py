"""layergate's own expectations. Importing a module registers its classes with GX."""

from layergate.rules.ours import acrossmodels, history, timegaps, values

__all__ = ["acrossmodels", "history", "timegaps", "values"]
