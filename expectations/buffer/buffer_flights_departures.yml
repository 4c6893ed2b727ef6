expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: carrier}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: flight}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: origin}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: time_hour}
  - type: expect_metric_to_be_typical
    kwargs: {metric: row_count}
    severity: warning
