"""Runs SQL. layergate writes DuckDB's dialect, and whatever differs between the engines belongs here."""
