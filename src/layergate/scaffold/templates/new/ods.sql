<% if key %>
{{ layergate_current_rows(ref('<< changes >>'), key=<< key | jinja >><< ", day='" ~ day ~ "'" if day != "dt" >><< ", is_delete=" ~ is_delete | jinja if is_delete >>) }}
<% else %>
<% include "select.sql" %>
    _file
from {{ layergate_days(ref('<< buffer >>')<< ", by=" ~ business_date.field.name | jinja if business_date >>) }}
<% endif %>
