expectations:
<% for name in key or [day] %>
  - type: expect_column_values_to_not_be_null
    kwargs: {column: << name | yaml >>}
<% endfor %>
<% if key | length == 1 %>
  - type: expect_column_values_to_be_unique
    kwargs: {column: << key[0] | yaml >>}
<% elif key %>
  - type: expect_compound_columns_to_be_unique
    kwargs: {column_list: << key | yaml >>}
<% endif %>
