models:
  - name: << ods >>
    description: << "One row per key, as its latest change left it" if key else "One row per landed row" >>, under standard names.
    config:
      meta: {lifecycle: forever<< ", partition: " ~ day if day != "dt" >>}
    columns:
<% include "columns.yml" %>
      - name: << day >>
        description: << "The day of the row's latest change." if key else "The row's business day." if business_date else "The day of the file that the row came from." >>
<% if key %>
      - name: _first_dt
        description: The day on which the key was first seen.
  - name: << changes >>
    description: One row per change, under standard names.
<% else %>
      - name: _file
        description: That file's path below the source's folder.
<% endif %>
