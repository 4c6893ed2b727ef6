expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: tail_number}
  - type: expect_column_values_to_be_unique
    kwargs: {column: tail_number}
  - type: expect_column_values_to_be_between
    kwargs: {column: seats, min_value: 1, max_value: 900}
