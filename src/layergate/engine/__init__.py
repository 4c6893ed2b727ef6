"""Runs SQL. Everything that is particular to DuckDB belongs here."""
