expectations:
  - type: expect_column_values_to_be_unique
    kwargs: {column: conditions}
  - type: expect_column_values_to_be_between
    kwargs: {column: late_share, min_value: 0, max_value: 1}
  - type: expect_column_values_to_be_between
    kwargs: {column: cancelled_share, min_value: 0, max_value: 1}
