{# layergate 0.2.0. Written by `layergate init`; do not edit. #}

{# One row per key, as the changes so far leave it. `changes` needs the buffer's day column and `_change`. #}
{% macro layergate_current_rows(changes, key, day='dt', is_delete=none, order_by=none) %}
  {%- set keys, dt = layergate_names(key), layergate_names(day)[0] -%}
  {%- set horizon = layergate_slot('horizon', "date '0001-01-01'") -%}
  {{- layergate_loads('keys', unique_key=keys) -}}

{% call layergate_applied_changes(changes, keys, dt, is_delete, order_by) %}
    union
    select {{ keys | join(', ') }} from {{ this }}
    where {{ layergate_slot('owed', 'true', column=dt) }} or {{ layergate_slot('owed', 'true', column='_first_dt') }}
    union
    -- A correction can take a delete back.
    select {{ keys | join(', ') }} from changes
    where {{ layergate_slot('corrects', 'true') }} and _op <> 'truncate'
        and not exists (select 1 from {{ this }} as published where {{ layergate_same_key(keys, 'changes', 'published') }})
{% endcall %}

{%- if is_incremental() %}
expired as (
    select {{ keys | join(', ') }}, _first_dt from {{ this }} where _first_dt < {{ horizon }}
),

replaced as (
    select {{ keys | join(', ') }}
    from touched
    where (
        select count(cast({{ layergate_word('fail') }}(
            'A corrected day no longer mentions a key, and the earlier version of that key has expired, so this would '
            || 'lose history. Put the right row for the key, or its delete, in the corrected file.'
            || substr(cast(_first_dt as varchar), 1, 0)
        ) as integer))
        from expired
        where exists (select 1 from touched where {{ layergate_same_key(keys, 'expired', 'touched') }})
            and not exists (select 1 from applied where {{ layergate_same_key(keys, 'expired', 'applied') }})
    ) = 0
),
{% endif %}
latest as (
    select
        *,
        min(case when _op = 'upsert' then {{ dt }} end) over (partition by {{ keys | join(', ') }}) as _first_dt,
        row_number() over (partition by {{ keys | join(', ') }} order by _order desc) as "layergate place"
    from applied
)

/*layergate:result*/
select
    {{ layergate_columns('latest', ['_change', '_op', '_position', '_order', '"layergate stale"', '_first_dt', '"layergate place"']) }},
    {{ 'case when expired._first_dt < latest._first_dt then expired._first_dt else latest._first_dt end as' if is_incremental() }} _first_dt
from latest
{%- if is_incremental() %}
left join expired on {{ layergate_same_key(keys, 'latest', 'expired') }}
{%- endif %}
where latest."layergate place" = 1 and latest._op = 'upsert'
{% endmacro %}


{# One row per version of each key, valid from `valid_from` up to but not including `valid_to`. #}
{% macro layergate_zipper(changes, key, day='dt', is_delete=none, order_by=none) %}
  {%- set keys, dt = layergate_names(key), layergate_names(day)[0] -%}
  {%- set horizon = layergate_slot('horizon', "date '0001-01-01'") -%}
  {%- set first_owed = layergate_slot('first', "date '0001-01-01'") if is_incremental() else "date '0001-01-01'" -%}
  {{- layergate_loads('keys', unique_key=keys + ['valid_from']) -}}

{% call layergate_applied_changes(changes, keys, dt, is_delete, order_by) %}
    union
    select {{ keys | join(', ') }} from {{ this }}
    where {{ layergate_slot('owed', 'true', column='valid_from') }} or {{ layergate_slot('owed', 'true', column='valid_to') }}
{% endcall %}

{%- if is_incremental() %}
published as (
    select * from {{ this }} as versions
    where exists (select 1 from touched where {{ layergate_same_key(keys, 'versions', 'touched') }})
),

replaced as (
    select {{ keys | join(', ') }}, valid_from from published where valid_to >= {{ first_owed }}
),
{% endif %}

{%- set ours = [dt, '_change', '_op', '_position'] %}
{%- set of_versions = layergate_columns('published', ['valid_from', 'valid_to'], also=ours, has=this | string) %}
day_events as (
    select {{ layergate_columns('applied', ours + ['_order', '"layergate stale"']) }}, {{ dt }}, _op, _order from applied
    {%- if is_incremental() %}
    -- Where the changes have expired, the versions that they made stand in for them.
    {{ layergate_word('union') }}
    select {{ of_versions }}, valid_from as {{ dt }}, 'upsert' as _op, 1 as _order
    from published where valid_from < {{ horizon }}
    {{ layergate_word('union') }}
    select {{ of_versions }}, valid_to as {{ dt }}, 'delete' as _op, 0 as _order
    from published where valid_to < {{ horizon }}
    {%- endif %}
),

day_ends as (
    select
        *,
        case when _op = 'upsert' then
            /*layergate:compared*/{{ layergate_word('row') | format(layergate_columns('numbered', [dt, '_op', '_order', '"layergate place"'], also=ours)) }}/*layergate:compared*/
        end as _state
    from (
        select *, row_number() over (partition by {{ keys | join(', ') }}, {{ dt }} order by _order desc) as "layergate place"
        from day_events
    ) as numbered
    where "layergate place" = 1
),

versions as (
    select
        *,
        lead({{ dt }}, 1, date '9999-12-31') over (partition by {{ keys | join(', ') }} order by {{ dt }}) as valid_to
    from (
        select *, lag(_state) over (partition by {{ keys | join(', ') }} order by {{ dt }}) as "layergate was" from day_ends
    ) as turning_points
    where _state is distinct from "layergate was"
)

/*layergate:result*/
select
    {{ layergate_columns('versions', [dt, '_op', '_order', '"layergate place"', '_state', '"layergate was"', 'valid_to'], also=ours) }},
    {{ dt }} as valid_from,
    valid_to
from versions
where _op = 'upsert' and valid_to >= {{ first_owed }}
{% endmacro %}


{# Opens a query with `touched`, the keys that the owed days can change, and `applied`, all their changes in order.
   The caller adds the published keys that it has to revisit. #}
{% macro layergate_applied_changes(changes, keys, dt, is_delete, order_by) %}
  {%- set key = keys | join(', ') -%}
  {%- set owed = layergate_slot('owed', 'true', column=dt) -%}
  {#- The first row of a full load also deletes every row before it. -#}
  {%- set empties = "(_op = 'truncate' or _change.origin = 'full load')" -%}
with changes as {{ layergate_word('inlined') }} (
    select
        *,
        {{ "case when " ~ is_delete ~ " then 'delete' else _change.op end" if is_delete else '_change.op' }} as _op,
        {{ order_by or '_change.position' }} as _position
    from {{ changes }}
)/*layergate:changes*/,

touched as (
    select distinct {{ key }} from changes where {{ owed }} and _op <> 'truncate'
    {%- if is_incremental() %}
    union
    select {{ key }} from {{ this }} where exists (select 1 from changes where {{ owed }} and {{ empties }})
    {{- caller() }}
    {%- else %}{% do caller() %}
    {% endif -%}
),

-- A truncate deletes every key of its own table.
truncated as (
    select
        touched.*, truncates.{{ dt }}, truncates._change, 'delete' as _op,
        case when truncates._op = 'truncate' then truncates._position end as _position
    from touched
    left join (
        select {{ key }}, array_agg(distinct _change.origin) as _origins from changes where _op <> 'truncate'
        group by {{ key }}
    ) as seen on {{ layergate_same_key(keys, 'touched', 'seen') }}
    cross join (select {{ dt }}, _change, _op, _position from changes where {{ empties }}) as truncates
    where truncates._change.origin = 'full load' or coalesce(contains(seen._origins, truncates._change.origin), true)
),

events as (
    select
        *,
        row_number() over (partition by {{ key }} order by {{ dt }}, _position nulls first, _change.seq, _op) as _order
    from (
        select * from changes
        where _op <> 'truncate' and exists (select 1 from touched where {{ layergate_same_key(keys, 'changes', 'touched') }})
        {{ layergate_word('union') }}
        select {{ layergate_columns('truncated', ['_op', '_position'], has=keys + [dt, '_change']) }}, _op, _position
        from truncated
    ) as both_kinds
),

-- Without redelivered messages: one behind the log position reached, or a copy of the last or of an overtaken one.
applied as (
    select *
    from (
        select
            *,
            _position < max(_position) over earlier
            or _change.digest = last_value(_change.digest) over earlier
            or (
                _change.sent < max(_change.sent) over earlier
                and row_number() over (partition by {{ key }}, _change.digest order by _order) > 1
            ) as "layergate stale"
        from events
        window earlier as (partition by {{ key }} order by _order rows between unbounded preceding and 1 preceding)
    ) as judged
    where "layergate stale" is distinct from true
),
{% endmacro %}

{# Replaces the rows in the model's own `replaced` query, which stands before the marker, with the batch. #}
{% macro get_incremental_keys_sql(arguments) %}
  delete from {{ arguments.target_relation }} as target
  using ({{ compiled_code.rpartition('/*layergate:result*/')[0] }} select * from replaced) as replaced
  where {{ layergate_same_key(arguments.unique_key, 'target', 'replaced') }};
  insert into {{ arguments.target_relation }} by name select * from {{ arguments.temp_relation }}
{% endmacro %}
