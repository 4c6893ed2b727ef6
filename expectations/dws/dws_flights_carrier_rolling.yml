expectations:
  - type: expect_compound_columns_to_be_unique
    kwargs: {column_list: [dt, carrier]}
  - type: expect_column_pair_values_a_to_be_greater_than_b
    kwargs: {column_A: flights_30d, column_B: flights_7d, or_equal: true}
  - type: expect_column_pair_values_a_to_be_greater_than_b
    kwargs: {column_A: flights_90d, column_B: flights_30d, or_equal: true}
  - type: expect_column_values_to_be_between
    kwargs: {column: late_flights_7d, min_value: 0}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: flights_7d}
