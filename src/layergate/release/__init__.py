"""A product's tables change together, or not at all."""
