# Files that are cut short, lack a column or hold a value of the wrong type are blocked without a rule.
expectations:
<% if not is_log %>
  - type: expect_table_row_count_to_be_between
    kwargs: {min_value: 1}
    severity: warning
    description: each day must have rows
<% else %>
  - type: expect_column_values_to_not_be_null
    kwargs: {column: _file}
<% endif %>
