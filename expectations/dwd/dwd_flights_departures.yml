expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: flight_id}
  - type: expect_column_values_to_be_unique
    kwargs: {column: flight_id}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: is_cancelled}
  # A flight to a new airport is still a flight: publish it, and have the airport added.
  - type: expect_column_values_to_exist_in
    kwargs: {column: destination, model: dim_flights_airports, other_column: airport}
    severity: warning
  - type: expect_rows_to_satisfy
    kwargs: {condition: "not (is_cancelled and is_late)"}
