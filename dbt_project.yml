name: nycflights
profile: nycflights

seed-paths: [data/reference]
test-paths: [data_tests]

flags:
  send_anonymous_usage_stats: false

# Stops dbt where layergate is not installed.
on-run-start:
  - "{{ layergate_required() }}"

models:
  # A table can hold bad rows back. A view cannot: it shows whatever its parents hold.
  +materialized: table
