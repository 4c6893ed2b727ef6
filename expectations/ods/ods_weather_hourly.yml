expectations:
  - type: expect_compound_columns_to_be_unique
    kwargs: {column_list: [origin, observed_at]}
  - type: expect_column_values_to_be_in_set
    kwargs: {column: origin, value_set: [EWR, JFK, LGA]}
  - type: expect_column_values_to_be_between
    kwargs: {column: temperature_f, min_value: -40, max_value: 120}
  - type: expect_column_values_to_be_between
    kwargs: {column: visibility_miles, min_value: 0, max_value: 10}
  # EWR reports 1,048 mph on 2013-02-12. That reading is set aside; many in one day would block it.
  - type: expect_column_values_to_be_between
    kwargs: {column: wind_mph, min_value: 0, max_value: 150, mostly: 0.95}
    meta: {quarantine: true}
  # Six hours are missing, on 01-01 and 01-06, and so is the one that is set aside.
  - type: expect_no_time_gaps
    kwargs: {column: observed_at, interval: hour, group_by: [origin]}
    severity: warning
