{# layergate 0.7.0. Written by `layergate init`; do not edit. #}

{# The rows of a source's files, with `dt`, `_file` and `_change`. Makes the model load by day. #}
{% macro layergate_files(source) -%}
  ({{ layergate_declare('files', source) }})
{%- endmacro %}


{# An input's rows for the days being built. Makes the model load by day.
   `by` names the column that gives each row's day, and `before` how many earlier days each day reads. #}
{% macro layergate_days(input, by=none, before=0) -%}
  ({{ layergate_declare('days', input, {'by': by, 'before': before}) }})
{%- endmacro %}


{# Makes the model incremental, and stands for the query that layergate writes for a macro. #}
{% macro layergate_declare(macro, input, arguments={}, strategy='days') %}
  {%- do config(materialized='incremental', incremental_strategy=strategy, **kwargs) -%}
  {%- if execute and layergate_call is not defined -%}
    {{ exceptions.raise_compiler_error(
      "layergate_" ~ macro ~ " needs layergate. Install it in the same environment as dbt, "
      ~ "and keep layergate.yml beside dbt_project.yml."
    ) }}
  {%- endif -%}
  {{- return(layergate_call(macro, input, arguments) if layergate_call is defined else 'select 1') -}}
{% endmacro %}


{% macro get_incremental_days_sql(arguments) %}
  delete from {{ arguments.target_relation }} where {{ layergate_replaced() }};
  insert into {{ arguments.target_relation }} ({{ layergate_columns() }}) select * from {{ arguments.temp_relation }}
{% endmacro %}
