expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: carrier}
  - type: expect_column_values_to_be_unique
    kwargs: {column: carrier}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: airline_name}
