"""Describes a table, and suggests rules for it."""
