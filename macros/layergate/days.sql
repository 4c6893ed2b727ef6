{# layergate 0.2.0. Written by `layergate init`; do not edit. #}

{# The rows of a source's new and changed files, with `dt`, `_file` and `_change`. Makes the model load by day. #}
{% macro layergate_files(source) %}
  {{- layergate_loads('days') -}}
  {{- layergate_slot('files', source) -}}
{% endmacro %}


{# An input's rows on the days that this model owes. Makes the model load by day. #}
{% macro layergate_days(input) %}
  {{- layergate_loads('days') -}}
  (select * from {{ input }} where {{ layergate_slot('input', 'true', schema=input.schema, name=input.identifier) }})
{%- endmacro %}


{% macro layergate_loads(strategy) %}
  {#- Without sync_all_columns, a column that became a double would be rounded into the old integer column. -#}
  {%- do config(materialized='incremental', incremental_strategy=strategy, on_schema_change='sync_all_columns', **kwargs) -%}
{% endmacro %}


{# A place that layergate fills in during a build. Anywhere else, as in `dbt compile`, `otherwise` stands. #}
{% macro layergate_slot(slot, otherwise) -%}
  /*layergate:{{ slot }} {{ tojson(kwargs) | replace('/', '\\/') }}*/{{ otherwise }}/*layergate:end*/
{%- endmacro %}


{% macro layergate_names(names) %}
  {%- set quoted = [] -%}
  {%- for name in ([names] if names is string else names) -%}
    {%- do quoted.append('"' ~ name | replace('"', '""') ~ '"') -%}
  {%- endfor -%}
  {{- return(quoted) -}}
{% endmacro %}


{% macro get_incremental_days_sql(arguments) %}
  delete from {{ arguments.target_relation }} where {{ layergate_replaced() }};
  insert into {{ arguments.target_relation }} by name select * from {{ arguments.temp_relation }}
{% endmacro %}
