{# layergate 0.7.0. Written by `layergate init`; do not edit. #}

{# One row per key, as the changes so far leave it. `changes` needs the buffer's day column and `_change`. #}
{% macro layergate_current_rows(changes, key, day='dt', is_delete=none, order_by=none) -%}
  {%- set arguments = {'key': key, 'day': day, 'is_delete': is_delete, 'order_by': order_by} -%}
  {{ layergate_declare('current_rows', changes, arguments, 'keys', unique_key=layergate_names(key)) }}
{%- endmacro %}


{# One row per version of each key, valid from `valid_from` up to but not including `valid_to`. #}
{% macro layergate_zipper(changes, key, day='dt', is_delete=none, order_by=none) -%}
  {%- set arguments = {'key': key, 'day': day, 'is_delete': is_delete, 'order_by': order_by} -%}
  {%- set unique_key = layergate_names(key) + ['valid_from'] -%}
  {{ layergate_declare('zipper', changes, arguments, 'keys', unique_key=unique_key, meta={'layergate_zipper': true}) }}
{%- endmacro %}


{% macro layergate_names(names) %}
  {%- set quoted = [] -%}
  {%- for name in ([names] if names is string else names) -%}
    {%- do quoted.append('"' ~ name | replace('"', '""') ~ '"') -%}
  {%- endfor -%}
  {{- return(quoted) -}}
{% endmacro %}


{% macro get_incremental_keys_sql(arguments) %}
  {{- get_incremental_days_sql(arguments) -}}
{% endmacro %}
