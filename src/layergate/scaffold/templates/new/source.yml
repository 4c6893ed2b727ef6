sources:
  - name: << new.name | yaml >>
    tables:
      - name: << new.table | yaml >>
        description: Landed << new.spec.format >> files. Each column is read as its data_type, and a value that does not fit blocks its day.
        config:
          meta:
            files:
<% for name, value in declared.items() %>
              << name >>: << value | dbt_yaml >>
<% endfor %>
<% if new.ingest %>
            ingest:
<% for name, value in new.ingest.model_dump(exclude_defaults=true).items() %>
              << name >>: << value | dbt_yaml >>
<% endfor %>
<% endif %>
        columns:
<% for column in columns %>
          - name: << column.field.name | dbt_yaml >>
            data_type: << column.field.type | dbt_yaml >>
<% set own = column.field.reading.model_dump(exclude_defaults=true) %>
<% if own or column.is_pii %>
            config:
              meta:
<% if column.is_pii %>
                pii: true
<% endif %>
<% for name, value in own.items() %>
                << name >>: << value | dbt_yaml >>
<% endfor %>
<% endif %>
<% endfor %>
