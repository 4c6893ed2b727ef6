"""layergate's own expectations. Importing a module registers its classes with GX."""

from layergate.rules.ours import across_models, health, history, time_gaps, values

__all__ = ["across_models", "health", "history", "time_gaps", "values"]
