"""Brings the record of a model up to date, in its first build after an upgrade."""
