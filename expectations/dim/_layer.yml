expectations:
  # An empty dimension would blank every name downstream.
  - type: expect_table_row_count_to_be_between
    kwargs: {min_value: 1}
