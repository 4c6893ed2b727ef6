expectations:
  - type: expect_compound_columns_to_be_unique
    kwargs: {column_list: [dt, conditions]}
  - type: expect_column_values_to_be_in_set
    kwargs: {column: conditions, value_set: [fair, windy, wet, fog or snow, unknown]}
  - type: expect_column_pair_values_a_to_be_greater_than_b
    kwargs: {column_A: flights, column_B: cancelled_flights, or_equal: true}
  # With its `unknown` bucket, the breakdown adds up to each day's flights.
  - type: expect_totals_to_match
    kwargs: {column: flights, model: dwd_flights_departures}
