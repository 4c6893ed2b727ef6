{# layergate 0.2.0. Written by `layergate init`; do not edit. #}

{# The whole of a zipper table as it stood at the end of each week (Sunday), month or year, with that day as `dt`. #}
{% macro layergate_mirror(zipper, every) %}
  {%- if every not in ('week', 'month', 'year') -%}
    {{ exceptions.raise_compiler_error("layergate_mirror takes every='week', 'month' or 'year'.") }}
  {%- endif -%}
  {{- layergate_loads('days', meta={'layergate_every': every}) -}}
  {%- set period_ends -%}
    {%- set next_start = dbt.dateadd(every, 1, "date_trunc('" ~ every ~ "', valid_from)") -%}
    select distinct cast({{ next_start }} - interval '1' day as date) from {{ zipper }}
  {%- endset -%}
select days.dt, {{ layergate_columns('versions', ['valid_from', 'valid_to'], of=zipper) }}
from ({{ layergate_slot('days', period_ends) }}) as days (dt)
join {{ zipper }} as versions on versions.valid_from <= days.dt and days.dt < versions.valid_to
{% endmacro %}


{# For each day and group, the sums over the last N calendar days, that day included, as `<column>_<N>d`. #}
{% macro layergate_rolling(daily, sums, by=[], windows=[7, 30, 90]) %}
  {%- set longest = windows | map('int') | max -%}
  {{- layergate_loads('days', meta={'layergate_days_before': longest - 1}) -}}
select
    days.dt,
    {%- for column in layergate_names(by) %}
    daily.{{ column }},
    {%- endfor %}
    {%- for name in ([sums] if sums is string else sums) %}
    {%- set is_last = loop.last %}
    {%- for length in windows | map('int') %}
    coalesce(sum(daily.{{ layergate_names(name)[0] }}) filter (where daily.dt > days.dt - interval '{{ length }}' day), 0)
        as {{ layergate_names(name ~ '_' ~ length ~ 'd')[0] }}{{ ',' if not (is_last and loop.last) }}
    {%- endfor %}
    {%- endfor %}
from ({{ layergate_slot('days', 'select distinct dt from ' ~ daily) }}) as days (dt)
join {{ layergate_days(daily) }} as daily on daily.dt > days.dt - interval '{{ longest }}' day and daily.dt <= days.dt
group by days.dt{% for column in layergate_names(by) %}, daily.{{ column }}{% endfor %}
{% endmacro %}


{# Measures for each day and bucket. A missing or blank value counts under `unknown`, so the buckets add up. #}
{% macro layergate_breakdown(detail, by, measures) -%}
select
    dt,
    {%- for column in layergate_names(by) %}
    coalesce(nullif(trim(cast({{ column }} as varchar)), ''), 'unknown') as {{ column }},
    {%- endfor %}
    {%- for name, aggregate in measures.items() %}
    {{ aggregate }} as {{ layergate_names(name)[0] }}{{ ',' if not loop.last }}
    {%- endfor %}
from {{ layergate_days(detail) }}
group by {{ range(1, layergate_names(by) | length + 2) | join(', ') }}
{% endmacro %}
