{# layergate 0.2.0. Written by `layergate init`; do not edit. #}

{# The few things that the layer macros must spell differently for each engine. #}

{# The columns of `alias`, but for `without`. Trino needs their names, which a build takes from `of`, less `also`.
   In a union, `has` lists those that `alias` has, or is a relation with them, and the others are NULL. #}
{% macro layergate_columns(alias, without, of='changes', also=[], has=none) %}
  {{- return(adapter.dispatch('layergate_columns')(alias, without, of, also, has)) -}}
{% endmacro %}

{% macro default__layergate_columns(alias, without, of, also, has) -%}
  {{ alias }}.* exclude ({{ without | join(', ') }})
{%- endmacro %}

{% macro trino__layergate_columns(alias, without, of, also, has) -%}
  {%- set unfilled = alias ~ '.* except (' ~ without | join(', ') ~ ')' -%}
  {{ layergate_slot('columns', unfilled, alias=alias, without=without + also, of=of | string, has=has) }}
{%- endmacro %}

{% macro layergate_same_key(keys, left, right) -%}
  {%- for key in keys -%}
    {{ adapter.dispatch('layergate_same')(left ~ '.' ~ key, right ~ '.' ~ key) }}{{ ' and ' if not loop.last }}
  {%- endfor -%}
{%- endmacro %}

{% macro default__layergate_same(left, right) -%}
  {{ left }} is not distinct from {{ right }}
{%- endmacro %}

{# Trino needs an `=` to join on. A NULL key must still match, to reach the gate. #}
{% macro trino__layergate_same(left, right) -%}
  coalesce(cast({{ left }} as varchar), '') = coalesce(cast({{ right }} as varchar), '')
  and {{ default__layergate_same(left, right) }}
{%- endmacro %}

{% macro layergate_word(name) %}
  {{- return(adapter.dispatch('layergate_words')()[name]) -}}
{% endmacro %}

{% macro default__layergate_words() %}
  {{- return({'union': 'union all by name', 'inlined': 'not materialized', 'fail': 'error',
              'row': 'struct_pack(*columns(%s))'}) -}}
{% endmacro %}

{% macro trino__layergate_words() %}
  {{- return({'union': 'union all /*layergate:by name*/', 'inlined': '', 'fail': 'fail', 'row': 'row(%s)'}) -}}
{% endmacro %}
