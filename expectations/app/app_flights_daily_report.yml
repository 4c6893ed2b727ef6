expectations:
  - type: expect_column_values_to_be_unique
    kwargs: {column: dt}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: weekday}
  - type: expect_column_values_to_be_between
    kwargs: {column: flights, min_value: 500, max_value: 1200}
  - type: expect_column_values_to_be_between
    kwargs: {column: cancelled_share, min_value: 0, max_value: 1}
