"""Each engine's `Stage`: how dbt's materializations are made to build out of sight."""
