{# layergate 0.7.0. Written by `layergate init`; do not edit. #}

{# The whole of a zipper table as it stood at the end of each day, week (Sunday), month or year, with that day as `dt`. #}
{% macro layergate_mirror(zipper, every) -%}
  {{ layergate_declare('mirror', zipper, {'every': every}, meta={'layergate_every': every}) }}
{%- endmacro %}


{# For each day and group, over the last N calendar days, that day included:
   sums as `<column>_<N>d`, and counts of distinct values as `<column>_distinct_<N>d`. #}
{% macro layergate_rolling(daily, sums=[], by=[], windows=[7, 30, 90], distincts=[]) -%}
  {{ layergate_declare('rolling', daily, {'sums': sums, 'by': by, 'windows': windows, 'distincts': distincts}) }}
{%- endmacro %}


{# Measures for each day and bucket. A missing or blank value counts under `unknown`, so the buckets add up. #}
{% macro layergate_breakdown(detail, by, measures) -%}
  {{ layergate_declare('breakdown', detail, {'by': by, 'measures': measures}) }}
{%- endmacro %}
