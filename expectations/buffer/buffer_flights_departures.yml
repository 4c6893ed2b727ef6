expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: carrier}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: flight}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: origin}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: time_hour}
