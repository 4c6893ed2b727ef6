"""Writes projects and models for users to own."""
