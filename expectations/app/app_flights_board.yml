expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: flight_id}
  - type: expect_column_values_to_be_unique
    kwargs: {column: flight_id}
