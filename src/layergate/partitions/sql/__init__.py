"""The SQL behind the layer macros, and what can be proven about a model's own. Nothing here runs a query."""
