{# The one type name on which the example's engines disagree. #}
{% macro type_double() -%}
  {{ 'double precision' if target.type == 'postgres' else 'double' }}
{%- endmacro %}
