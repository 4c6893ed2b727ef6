"""Reads compiled SQL, with no warehouse: column lineage, review findings and impact."""
