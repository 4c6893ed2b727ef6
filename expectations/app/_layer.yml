expectations:
  # A dashboard is never to be emptied.
  - type: expect_table_row_count_to_be_between
    kwargs: {min_value: 1}
