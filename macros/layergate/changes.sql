{# layergate 0.1.0. Written by `layergate init`; do not edit. #}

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
    select {{ keys | join(', ') }}
    from changes anti join {{ this }} as published on {{ layergate_same_key(keys, 'changes', 'published') }}
    where {{ layergate_slot('corrects', 'true') }} and _op <> 'truncate'
{% endcall %}

first_seen as (
    select {{ keys | join(', ') }}, min({{ dt }}) as _first_dt
    from (
        select {{ keys | join(', ') }}, {{ dt }} from applied where _op = 'upsert'
        {%- if is_incremental() %}
        union all
        select {{ keys | join(', ') }}, _first_dt as {{ dt }}
        from {{ this }} as published semi join touched on {{ layergate_same_key(keys, 'published', 'touched') }}
        where _first_dt < {{ horizon }}
        {%- endif %}
    )
    group by {{ keys | join(', ') }}
),

replaced as (
    select {{ keys | join(', ') }}
    from touched
    {%- if is_incremental() %}
    where (
        select count(error(
            'A corrected day no longer mentions a key, and the earlier version of that key has expired, so this would '
            || 'lose history. Put the right row for the key, or its delete, in the corrected file.'
            || left(_first_dt::varchar, 0)
        ))
        from first_seen anti join applied on {{ layergate_same_key(keys, 'first_seen', 'applied') }}
    ) = 0
    {%- endif %}
)
/*layergate:result*/
select latest.* exclude (_change, _op, _position, _order), first_seen._first_dt
from (
    select * from applied
    qualify row_number() over (partition by {{ keys | join(', ') }} order by _order desc) = 1
) as latest
join first_seen on {{ layergate_same_key(keys, 'latest', 'first_seen') }}
where latest._op = 'upsert'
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
    select * from {{ this }} as versions semi join touched on {{ layergate_same_key(keys, 'versions', 'touched') }}
),

replaced as (
    select {{ keys | join(', ') }}, valid_from from published where valid_to >= {{ first_owed }}
),
{% endif %}

day_ends as (
    select * exclude (_order)
    from (
        select * exclude (_change, _position) from applied
        {%- if is_incremental() %}
        -- Where the changes have expired, the versions that they made stand in for them.
        union all by name
        select * exclude (valid_from, valid_to), valid_from as {{ dt }}, 'upsert' as _op, 1 as _order
        from published where valid_from < {{ horizon }}
        union all by name
        select {{ keys | join(', ') }}, valid_to as {{ dt }}, 'delete' as _op, 0 as _order
        from published where valid_to < {{ horizon }}
        {%- endif %}
    )
    qualify row_number() over (partition by {{ keys | join(', ') }}, {{ dt }} order by _order desc) = 1
),

turning_points as (
    select * exclude (_state)
    from (
        select *, case when _op = 'upsert' then struct_pack(*columns(* exclude ({{ dt }}))) end as _state from day_ends
    )
    qualify _state is distinct from lag(_state) over (partition by {{ keys | join(', ') }} order by {{ dt }})
)
/*layergate:result*/
select
    * exclude ({{ dt }}, _op),
    {{ dt }} as valid_from,
    lead({{ dt }}, 1, date '9999-12-31') over (partition by {{ keys | join(', ') }} order by {{ dt }}) as valid_to
from turning_points
qualify _op = 'upsert' and valid_to >= {{ first_owed }}
{% endmacro %}


{# Opens a query with `touched`, the keys that the owed days can change, and `applied`, all their changes in order.
   The caller adds the published keys that it has to revisit. #}
{% macro layergate_applied_changes(changes, keys, dt, is_delete, order_by) %}
  {%- set key = keys | join(', ') -%}
  {%- set owed = layergate_slot('owed', 'true', column=dt) -%}
with changes as not materialized (
    select
        *,
        {{ "case when " ~ is_delete ~ " then 'delete' else _change.op end" if is_delete else '_change.op' }} as _op,
        {{ order_by or '_change.position' }} as _position
    from {{ changes }}
),

touched as (
    select distinct {{ key }} from changes where {{ owed }} and _op <> 'truncate'
    {%- if is_incremental() %}
    union
    select {{ key }} from {{ this }} where exists (select 1 from changes where {{ owed }} and _op = 'truncate')
    {{- caller() }}
    {%- else %}{% do caller() %}
    {% endif -%}
),

keyed as (
    select * from changes semi join touched on {{ layergate_same_key(keys, 'changes', 'touched') }}
    where _op <> 'truncate'
),

events as (
    select *, row_number() over (partition by {{ key }} order by {{ dt }}, _position nulls first, _change.seq) as _order
    from (
        select * from keyed
        union all by name
        -- A truncate deletes every key of its own table.
        select touched.*, truncates.{{ dt }}, truncates._change, 'delete' as _op, truncates._position
        from touched
        left join (select {{ key }}, list(distinct _change.origin) as _origins from keyed group by {{ key }}) as seen
            on {{ layergate_same_key(keys, 'touched', 'seen') }}
        cross join (select {{ dt }}, _change, _position from changes where _op = 'truncate') as truncates
        where coalesce(list_contains(seen._origins, truncates._change.origin), true)
    )
),

-- Without redelivered messages: one behind the log position reached, or a copy of the last or of an overtaken one.
applied as (
    select * from events
    window earlier as (partition by {{ key }} order by _order rows between unbounded preceding and 1 preceding)
    qualify not coalesce(
        _position < max(_position) over earlier
        or _change.digest = last_value(_change.digest) over earlier
        or (
            _change.sent < max(_change.sent) over earlier
            and row_number() over (partition by {{ key }}, _change.digest order by _order) > 1
        ),
        false
    )
),
{% endmacro %}


{% macro layergate_same_key(keys, left, right) -%}
  {%- for key in keys -%}
    {{ left }}.{{ key }} is not distinct from {{ right }}.{{ key }}{{ ' and ' if not loop.last }}
  {%- endfor -%}
{%- endmacro %}


{# Replaces the rows in the model's own `replaced` query, which stands before the marker, with the batch. #}
{% macro get_incremental_keys_sql(arguments) %}
  delete from {{ arguments.target_relation }} as target
  using ({{ compiled_code.rpartition('/*layergate:result*/')[0] }} select * from replaced) as replaced
  where {{ layergate_same_key(arguments.unique_key, 'target', 'replaced') }};
  insert into {{ arguments.target_relation }} by name select * from {{ arguments.temp_relation }}
{% endmacro %}
