"""Column lineage from compiled SQL, and which columns it shows to hold no personal data."""
