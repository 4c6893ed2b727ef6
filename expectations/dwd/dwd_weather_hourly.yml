expectations:
  - type: expect_compound_columns_to_be_unique
    kwargs: {column_list: [origin, observed_at]}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: conditions}
  - type: expect_column_values_to_be_in_set
    kwargs: {column: conditions, value_set: [fair, windy, wet, fog or snow]}
