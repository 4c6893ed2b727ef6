<% for column in columns %>
      - name: << column.standard | dbt_yaml >>
        description: << (("Part of the key. " if column.standard in key and key | length > 1 else "The key. " if column.standard in key else "") ~ "`" ~ column.field.name ~ "` in the files, as " ~ column.field.type ~ ".") | dbt_yaml >>
<% endfor %>
