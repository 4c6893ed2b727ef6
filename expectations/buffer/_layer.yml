expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: dt}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: _file}
  - type: expect_no_time_gaps
    kwargs: {column: dt, interval: day}
    severity: warning
  - type: expect_schema_to_be_unchanged
    severity: warning
