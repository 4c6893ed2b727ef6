"""The only code that touches dbt's internals."""
