expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: calendar_date}
  - type: expect_column_values_to_be_unique
    kwargs: {column: calendar_date}
  - type: expect_column_unique_value_count_to_be_between
    kwargs: {column: weekday, min_value: 7, max_value: 7}
