select
<% for column in columns %>
    << column.standard | sql >>,
<% endfor %>
    << business_date.field.type | as_day(business_date.standard) >> as << day >>
from {{ layergate_days(ref('<< ods >>'), by=<< business_date.standard | jinja >>) }}
