expectations:
  - type: expect_column_values_to_be_unique
    kwargs: {column: carrier}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: airline_name}
  - type: expect_column_values_to_be_between
    kwargs: {column: late_share, min_value: 0, max_value: 1}
