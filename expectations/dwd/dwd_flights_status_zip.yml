expectations:
  - type: expect_compound_columns_to_be_unique
    kwargs: {column_list: [flight_id, valid_from]}
  - type: expect_column_pair_values_a_to_be_greater_than_b
    kwargs: {column_A: valid_to, column_B: valid_from}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: status}
