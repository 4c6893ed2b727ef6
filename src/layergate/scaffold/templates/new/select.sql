select
<% for column in new.columns %>
    << column.field.name | sql >><< " as " ~ column.standard | sql if column.standard != column.field.name >>,
<% endfor %>
    << day >>,
