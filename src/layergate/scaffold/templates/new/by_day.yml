models:
  - name: << by_day >>
    description: One row per key, as it is now, on its business day. A late or corrected row redoes that day.
    config:
      meta: {lifecycle: forever<< ", partition: " ~ day if day != "dt" >>}
    columns:
<% include "columns.yml" %>
      - name: << day >>
        description: The row's business day.
