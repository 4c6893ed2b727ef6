"""The record of every run, model and rule, in a database of its own."""
