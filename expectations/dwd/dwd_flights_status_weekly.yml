expectations:
  - type: expect_compound_columns_to_be_unique
    kwargs: {column_list: [dt, flight_id]}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: status}
