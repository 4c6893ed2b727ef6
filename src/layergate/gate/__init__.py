"""Audits one candidate before it is published, and says what came of it."""
