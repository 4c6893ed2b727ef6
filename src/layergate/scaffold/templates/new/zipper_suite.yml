expectations:
  - type: expect_compound_columns_to_be_unique
    kwargs: {column_list: << (key + ["valid_from"]) | yaml >>}
  - type: expect_column_pair_values_a_to_be_greater_than_b
    kwargs: {column_A: valid_to, column_B: valid_from}
