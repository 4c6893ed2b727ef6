<% if key %>
{{ layergate_current_rows(ref('<< changes >>'), key=<< key | jinja >><< ", day='" ~ day ~ "'" if day != "dt" >>) }}
<% else %>
<% include "select.sql" %>
    _file
from {{ layergate_days(ref('<< buffer >>')) }}
<% endif %>
