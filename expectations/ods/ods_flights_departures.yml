# A blocked batch is kept in main_audit.ods_flights_departures__rejected, for a closer look.
meta: {pattern: write-audit-publish}
expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: flight_id}
  - type: expect_column_values_to_be_unique
    kwargs: {column: flight_id}
  - type: expect_column_values_to_be_in_set
    kwargs: {column: origin, value_set: [EWR, JFK, LGA]}
  - type: expect_column_values_to_match_regex
    kwargs: {column: carrier, regex: '^[A-Z0-9]{2}$'}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: destination}
  - type: expect_column_values_to_be_between
    kwargs: {column: distance_miles, min_value: 10, max_value: 6000}
  - type: expect_column_values_to_be_between
    kwargs: {column: departure_delay_minutes, min_value: -120, max_value: 1440}
  # Cancelled flights often have no aircraft yet.
  - type: expect_column_values_to_not_be_null
    kwargs: {column: tail_number, mostly: 0.95}
    severity: info
  # Cancelled flights have no delay. The blizzard of 2013-02-08 and 02-09 is real: publish it, and tell someone.
  - type: expect_metric_to_be_typical
    kwargs: {metric: null_share, column: departure_delay_minutes}
    severity: warning
