"""Removes rows from everything that was made from them, and searches for what is left."""
