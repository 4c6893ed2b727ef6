expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: airport}
  - type: expect_column_values_to_be_unique
    kwargs: {column: airport}
  - type: expect_column_values_to_be_between
    kwargs: {column: latitude, min_value: -90, max_value: 90}
  - type: expect_column_values_to_be_between
    kwargs: {column: longitude, min_value: -180, max_value: 180}
  - type: expect_column_values_to_be_clean_text
    kwargs: {column: airport_name}
