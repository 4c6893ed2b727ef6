models:
  - name: << zipper >>
    description: One row per version of each key. The state on day D is `valid_from <= D and D < valid_to`.
    config:
      meta: {lifecycle: forever}
    columns:
<% include "columns.yml" %>
      - name: valid_from
        description: The first day that ended with this version.
      - name: valid_to
        description: The first day that no longer did. 9999-12-31 while the version is current.
