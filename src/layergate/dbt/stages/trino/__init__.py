"""The stage on Trino, which has no transactions: build aside, audit, then publish in one Iceberg commit."""
