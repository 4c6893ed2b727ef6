"""The review rules, by group. Importing a module registers its rules."""

from layergate.review.rules import cost, governance, quality, specification

__all__ = ["cost", "governance", "quality", "specification"]
