"""The SQL for each metric that a rule needs, and the scans that measure them."""
