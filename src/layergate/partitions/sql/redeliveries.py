"""Finds the redelivered messages in a change log, and the runs of messages whose positions can be compared.

Each step looks only at what arrived earlier, so a day's result never depends on a later day.
"""

from collections.abc import Sequence

from sqlglot import exp

from layergate.warehouse.tree import tree

RUN_COLUMNS = ("_lg_starts_run",)
WORKING_COLUMNS = (
    *("_lg_at", "_lg_log", "_lg_lane", "_lg_message", "_lg_before", "_lg_after", "_lg_is_copy", "_lg_arrival"),
    *RUN_COLUMNS,
)
_ARRIVAL = "order by _lg_day, _lg_seq, _lg_op"
_PREVIOUS = f"over (partition by $keys {_ARRIVAL})"
_EARLIER = f"over (partition by $keys {_ARRIVAL} rows between unbounded preceding and 1 preceding)"


def marked(events: exp.Expr, keys: Sequence[exp.Expr]) -> exp.Expr:
    """Adds `_lg_is_redelivered`, for a copy of an earlier message.

    A row that goes from 1 to 2, back, and to 2 again can give two equal messages: within one second in Canal, or in one
    compressed transaction. So a copy is applied if it was sent later than any other, or if the key's log has not moved
    on and the copy starts from the row that the previous message left. Should it be a redelivery after all, the
    messages that followed it come again too. A snapshot row, whose `before` is `!`, starts from no row.
    """
    parts = tree(
        """select
            *,
            case when _lg_logged like '%@%' then split_part(_lg_logged, '@', 1) else substring(_lg_logged, 1, 41) end
                as _lg_at,
            case when _lg_logged is not null
                then coalesce(split_part(_lg_logged, '@', 2), '') || coalesce(_lg_origin, '') end as _lg_log,
            nullif(split_part(_lg_logged, '@', 3), '') as _lg_lane,
            split_part(_lg_digest, ':', 1) as _lg_message,
            nullif(split_part(_lg_digest, ':', 2), '') as _lg_before,
            nullif(split_part(_lg_digest, ':', 3), '') as _lg_after
        from $events""",
        events=events,
    )
    same_moment = f"over (partition by $keys, _lg_sent, _lg_at {_ARRIVAL})"
    # This is the position of the last message that is not a copy. Some engines lack `ignore nulls`.
    numbered_place = "lpad(_lg_arrival::varchar, 12, '0') || coalesce(_lg_at, '')"
    place_reached = f"substring(max(case when not _lg_is_copy then {numbered_place} end) {_EARLIER}, 13)"
    return tree(
        f"""select
            *,
            _lg_is_copy and not coalesce(
                _lg_sent > max(_lg_sent) {_EARLIER}
                or (
                    _lg_sent = max(_lg_sent) {_EARLIER}
                    and (_lg_lane is not null or coalesce(_lg_at, '') = {place_reached})
                    and _lg_message <> lag(_lg_message) {same_moment}
                    and coalesce(_lg_before = lag(_lg_after) {same_moment}, _lg_before is distinct from '!')
                ),
                false
            ) as _lg_is_redelivered
        from (
            select
                *,
                _lg_message is not null and row_number() over (partition by $keys, _lg_message {_ARRIVAL}) > 1
                    as _lg_is_copy,
                row_number() {_PREVIOUS} as _lg_arrival
            from $parts
        )""",
        keys=keys,
        parts=parts,
    )


def in_runs(events: exp.Expr, keys: Sequence[exp.Expr]) -> exp.Expr:
    """Adds `_lg_run`, and `_lg_order` to sort by within it, to the rows of `marked`.

    A snapshot row has no position, and another server has another log, so each starts a run. So does a position that
    falls, unless the clock bears out that the message is the older one: otherwise the log was reset. An equal clock
    does so only within one day and one binlog file. Between two of Canal's Kafka partitions arrival says nothing, so
    the position decides alone.
    """
    clock_agrees = f"""_lg_sent < lag(_lg_sent) {_PREVIOUS} or (
        _lg_sent = lag(_lg_sent) {_PREVIOUS}
        and _lg_day = lag(_lg_day) {_PREVIOUS}
        and (_lg_at not like '%:%' or substring(_lg_at, 1, 20) = substring(lag(_lg_at) {_PREVIOUS}, 1, 20))
    )"""
    are_partitions = f"_lg_lane not in ('ddl', 'rows') and lag(_lg_lane) {_PREVIOUS} not in ('ddl', 'rows')"
    is_older = f"(_lg_lane is null or _lg_lane <> lag(_lg_lane) {_PREVIOUS}) and ({clock_agrees} or {are_partitions})"
    # After a late message, the previous position no longer shows a reset. The newest message by the clock goes last.
    follows_late = f"""_lg_lane is null
        and _lg_sent > max(_lg_sent) {_EARLIER} and lag(_lg_sent) {_PREVIOUS} < max(_lg_sent) {_EARLIER}"""
    return tree(
        f"""select *, count_if(_lg_starts_run) {_PREVIOUS} as _lg_run, _lg_at as _lg_order
        from (
            select
                *,
                not coalesce(
                    _lg_log = lag(_lg_log) {_PREVIOUS}
                    and (_lg_at >= lag(_lg_at) {_PREVIOUS} or ({is_older}))
                    and not ({follows_late}),
                    false
                ) as _lg_starts_run
            from $events
        )""",
        keys=keys,
        events=events,
    )
