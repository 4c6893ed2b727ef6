# Files that are cut short, lack a column or hold a value of the wrong type are blocked without a rule.
expectations:
<% if not skips_quiet_days %>
  - type: expect_no_time_gaps
    kwargs: {column: << day >>, interval: day}
    severity: warning
<% endif %>
  - type: expect_metric_to_be_typical
    kwargs: {metric: row_count}
    severity: warning
  - type: expect_schema_to_be_unchanged
    severity: warning
