expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: flight_id}
  - type: expect_column_values_to_be_unique
    kwargs: {column: flight_id}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: is_cancelled}
  # The airports file lacks four Caribbean airports.
  - type: expect_column_values_to_not_be_null
    kwargs: {column: destination_name}
    severity: info
