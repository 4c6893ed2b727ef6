"""layergate's own expectations. Importing a module registers its classes with GX."""

from layergate.rules.ours import acrossmodels, health, history, timegaps, values

__all__ = ["acrossmodels", "health", "history", "timegaps", "values"]
