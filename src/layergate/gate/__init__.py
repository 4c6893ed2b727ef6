"""Audits a model's new rows before they are published, and reports the result."""
