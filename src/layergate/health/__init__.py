"""Deadlines, incidents and alerts."""
