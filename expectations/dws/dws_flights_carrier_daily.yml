expectations:
  - type: expect_compound_columns_to_be_unique
    kwargs: {column_list: [dt, carrier]}
  - type: expect_column_values_to_be_between
    kwargs: {column: flights, min_value: 1}
  - type: expect_column_pair_values_a_to_be_greater_than_b
    kwargs: {column_A: flights, column_B: cancelled_flights, or_equal: true}
  - type: expect_column_pair_values_a_to_be_greater_than_b
    kwargs: {column_A: flights, column_B: late_flights, or_equal: true}
  - type: expect_totals_to_match
    kwargs: {column: flights, model: dwd_flights_departures, group_by: [carrier]}
