select
<% for column in columns %>
    << column.field.name | sql >><< " as " ~ column.standard | sql if column.standard != column.field.name >>,
<% endfor %>
<% if business_date and not key %>
    << business_date.field.type | as_day(business_date.field.name) >> as << day >>,
<% else %>
    << day >>,
<% endif %>
