"""Reads suite files, and gives each model its rules."""
