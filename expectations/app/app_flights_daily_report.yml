expectations:
  - type: expect_column_values_to_be_unique
    kwargs: {column: dt}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: weekday}
  - type: expect_column_values_to_be_between
    kwargs: {column: flights, min_value: 500, max_value: 1200}
  # The blizzard of 2013-02-08 and 02-09 is real: publish it, and tell someone.
  - type: expect_column_values_to_be_between
    kwargs: {column: cancelled_share, min_value: 0, max_value: 0.3}
    severity: warning
