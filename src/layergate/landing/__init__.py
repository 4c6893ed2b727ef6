"""Reads landed files exactly: a value is loaded as it is, or reported with its file and column."""
