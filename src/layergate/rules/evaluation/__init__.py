"""Runs rules on a set of rows, and gives each its verdict."""
