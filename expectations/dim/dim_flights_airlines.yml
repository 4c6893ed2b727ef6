expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: carrier}
  - type: expect_column_values_to_be_unique
    kwargs: {column: carrier}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: airline_name}
  - type: expect_column_value_lengths_to_equal
    kwargs: {column: carrier, value: 2}
  - type: expect_table_row_count_to_be_between
    kwargs: {min_value: 1}
