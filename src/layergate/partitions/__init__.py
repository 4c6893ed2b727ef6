"""Which days of a model are current, and how the others are redone."""
