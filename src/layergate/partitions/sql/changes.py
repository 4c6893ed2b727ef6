"""Reduces a change log to each key's last change of each day, ignoring redelivered messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from sqlglot import exp

from layergate.partitions.sql import redeliveries
from layergate.partitions.sql.calls import Call, Names
from layergate.project.files import DELETED_KEYS, FULL_LOAD, ROWS_PER_FILE, SNAPSHOT
from layergate.warehouse.tree import column, named, raw, tree

WORKING_COLUMNS = (
    *("_lg_day", "_lg_op", "_lg_seq", "_lg_position", "_lg_logged", "_lg_sent", "_lg_digest", "_lg_origin"),
    *("_lg_start", "_lg_is_load", "_lg_run", "_lg_order", "_lg_place", "_lg_is_stale", "_lg_is_redelivered"),
    *("_lg_rank", "_lg_is_deleted", "_lg_is_newest", *redeliveries.WORKING_COLUMNS),
)
"""The helper columns that the steps add to the changes."""


class KeyedCall(Call):
    key: Names
    day: str = "dt"
    is_delete: str | None = None
    order_by: str | None = None

    @property
    def keys(self) -> list[exp.Expr]:
        return [column(name) for name in self.key]

    @property
    def op(self) -> exp.Expr:
        if not self.is_delete:
            return tree("_change.op")
        flagged = "case when _change.op <> 'truncate' and ($is_delete) then 'delete' else _change.op end"
        return tree(flagged, is_delete=raw(self.is_delete))

    @property
    def position(self) -> exp.Expr:
        return raw(self.order_by) if self.order_by else tree('_change."position"')

    def same_key(self, left: str, right: str) -> exp.Expr:
        """Returns a null-safe join condition, so that a row with a NULL key still reaches the gate's rules."""
        return exp.and_(*(exp.NullSafeEQ(this=column(n, left), expression=column(n, right)) for n in self.key))

    def is_data(self, name: str) -> bool:
        """Whether a column of the changes is one of the row's own."""
        return name.lower() not in (self.day.lower(), "_change")

    def changes(self, rows: exp.Expr) -> exp.Expr:
        """The changes, in the form that `KeyedCall.changes` returns."""
        return tree(
            """select *, $day::date as _lg_day, $op as _lg_op, _change.seq as _lg_seq, $position as _lg_position,
                _change."position" as _lg_logged, _change.sent as _lg_sent, _change.digest as _lg_digest,
                _change.origin as _lg_origin
            from $rows""",
            day=column(self.day),
            op=self.op,
            position=self.position,
            rows=rows,
        )


@dataclass(frozen=True)
class Log:
    """Writes the queries that put a model's changes in order."""

    call: KeyedCall
    changes: exp.Expr
    """As `KeyedCall.changes` gives them."""
    columns: Sequence[str] | None = None
    """The row's data columns, or None outside a build, where they are not known."""
    emptied: Sequence[date] = ()
    """The days of the snapshots that have no rows, and so delete every key."""
    has_messages: bool = True
    """Whether any row may come from a change log. Plain files need no search for redeliveries."""
    as_text: Sequence[str] = ()
    """The columns whose values can be compared only as text."""

    @property
    def every_key(self) -> exp.Expr:
        return tree(
            "select distinct $keys, $start as _lg_start from $changes where _lg_op <> 'truncate'",
            keys=self.call.keys,
            start=date.min,
            changes=self.changes,
        )

    def ordered(self, touched: exp.Expr, published: exp.Expr | None = None) -> exp.Expr:
        """The changes of the keys in `touched`, each with its `_lg_place` among those of its key.

        They keep their order of arrival, except within a run: a stretch over which positions, or the values of
        `order_by`, can be compared. `_lg_is_stale` says that an earlier day of the run had come further. `published`
        holds rows, in the form of changes, whose own changes have expired: they tell how far `order_by` had come.
        """
        keys, events = self.call.keys, self._events(touched, published)
        if self.has_messages:
            events, apart = redeliveries.marked(events, keys), [*keys, exp.column("_lg_is_redelivered")]
        else:
            events, apart = tree("select *, false as _lg_is_redelivered from $events", events=events), keys
        if self.has_messages and not self.call.order_by:
            runs = redeliveries.in_runs(events, apart)
        elif self.call.order_by:
            runs = _in_runs_of_order_by(events, apart)
        else:
            runs = tree("select *, 0 as _lg_run, _lg_position as _lg_order from $events", events=events)
        reached = """max(_lg_order) over (
            partition by $apart, _lg_run order by _lg_place rows between unbounded preceding and 1 preceding
        )"""
        # Under `order_by` a NULL comes before any value, across days as within one.
        is_unordered = f"_lg_order is null and {reached} is not null" if self.call.order_by else "false"
        is_stale = f"coalesce(_lg_order < {reached}, {is_unordered})"
        return tree(
            f"""select *, {is_stale} as _lg_is_stale from (
                select *, row_number() over (
                    partition by $apart order by _lg_day, _lg_run, _lg_order nulls first, _lg_seq, _lg_op
                ) as _lg_place
                from $runs
            )""",
            apart=apart,
            runs=runs,
        )

    def day_ends(self, ordered: exp.Expr) -> exp.Expr:
        """For each key and each day from its `_lg_start` on, the last upsert, or else a delete.

        `_lg_is_deleted` says that a delete ended the day.
        """
        return tree(
            """select $own, _lg_day, _lg_op, _lg_is_deleted, _lg_is_newest from (
                select
                    *,
                    row_number() over (partition by $keys, _lg_day order by _lg_op desc, _lg_place desc) as _lg_rank,
                    _lg_op = 'delete' or _lg_place < max(_lg_place) over (partition by $keys, _lg_day)
                        as _lg_is_deleted,
                    _lg_place = max(_lg_place) over (partition by $keys) as _lg_is_newest
                from $ordered
                where not _lg_is_redelivered and not _lg_is_stale and _lg_day >= _lg_start
            )
            where _lg_rank = 1""",
            keys=self.call.keys,
            ordered=ordered,
            own=self.own_columns(*self._not_own),
        )

    @property
    def _not_own(self) -> tuple[str, ...]:
        """The columns that are not the row's data. A query must exclude them by name outside a build."""
        unused = () if not self.call.order_by else redeliveries.RUN_COLUMNS
        return (self.call.day, "_change", *(name for name in WORKING_COLUMNS if name not in unused))

    def own_columns(self, *others: str) -> list[exp.Expr]:
        """Selects the row's data columns. Outside a build, it does so by excluding `others` from `*`."""
        if self.columns is None:
            return [exp.Star(except_=[column(name) for name in others])]
        return [column(name) for name in self.columns]

    def _events(self, touched: exp.Expr, published: exp.Expr | None) -> exp.Expr:
        """Selects the touched keys' changes.

        Before a key's start it keeps only those that can make a later one stale.
        """
        carried = "_lg_day, _lg_op, _lg_seq, _lg_position, _lg_logged, _lg_sent, _lg_digest, _lg_origin"
        own: list[exp.Expr] = [column(name, "changes") for name in self.columns or ()]
        own = own or [tree("changes.*")]
        # A delete that ingest found has no value for `order_by`, so like a full load it starts that order afresh.
        rows = tree(
            f"""select $own, {"" if self.columns is None else carried + ","} _lg_start,
                _lg_origin is not distinct from $deleted_keys as _lg_is_load
            from $changes as changes join $touched as touched on $same_key
            where _lg_op <> 'truncate'
                and (
                    _lg_day >= _lg_start or _lg_position is not null or _lg_digest is not null
                    or _lg_origin = $deleted_keys
                )""",
            own=own,
            deleted_keys=DELETED_KEYS,
            changes=self.changes,
            touched=touched,
            same_key=self.call.same_key("changes", "touched"),
        )
        parts = [tree("select * from upserts_and_deletes"), self._truncates(touched)]
        if published:
            # The full loads between a key's versions have expired too, so only its last version counts.
            stand_ins = f"select $own, {carried}, $never as _lg_start, true as _lg_is_load from $published as changes"
            parts.append(tree(stand_ins, own=own, never=date.max, published=published))
        events = parts[0]
        for part in parts[1:]:
            events = exp.Union(this=events, expression=part, distinct=False, by_name=self.columns is None)
        assert isinstance(events, exp.Query)
        return events.with_("upserts_and_deletes", as_=rows)

    def _truncates(self, touched: exp.Expr) -> exp.Expr:
        """Turns each truncate of a key's table, and the start of each full load or snapshot, into a delete."""
        is_key = {name.lower() for name in self.call.key}
        own = [column(n) if n.lower() in is_key else named(exp.null(), n) for n in self.columns or self.call.key]
        return tree(  # the NULLs stand outside the `distinct`, which would give them a type of their own
            """select
                $own, _lg_day, 'delete' as _lg_op, _lg_seq, _lg_position, _lg_logged, _lg_sent, _lg_digest,
                _lg_origin, _lg_start, _lg_is_load
            from (
                select distinct $touched_keys, truncates.*, _lg_start
                from $touched as touched
                cross join $truncates as truncates
                left join (
                    select $keys, _lg_origin, min(_lg_day) as _lg_day from upserts_and_deletes
                    where _lg_digest is not null group by $keys, _lg_origin
                ) as seen on $same_key and seen._lg_day <= truncates._lg_day
                where (truncates._lg_day >= _lg_start or $is_ordered or _lg_digest is not null)
                    and (
                        truncates._lg_origin is null
                        or seen._lg_origin = truncates._lg_origin
                        or seen._lg_day is null
                    )
            )""",
            own=own,
            touched_keys=[column(name, "touched") for name in self.call.key],
            touched=touched,
            truncates=self.truncates,
            keys=self.call.keys,
            same_key=self.call.same_key("touched", "seen"),
            is_ordered=exp.convert(bool(self.call.order_by)),
        )

    @property
    def truncates(self) -> exp.Expr:
        """The changes that empty a table."""
        return tree(
            """select
                _lg_day, _lg_seq, _lg_position, _lg_logged, _lg_sent, _lg_digest,
                case when _lg_origin not in ($full_load, $snapshot) then _lg_origin end as _lg_origin,
                _lg_digest is null as _lg_is_load
            from $changes where _lg_op = 'truncate'
            union all
            select _lg_day, min(_lg_seq), null, null, null, null, null, true
            from $changes where _lg_origin in ($full_load, $snapshot)
            group by _lg_day, case when _lg_origin = $full_load then _lg_seq - _lg_seq % $rows_per_file end
            union all
            select day, 0, null, null, null, null, null, true from unnest($emptied::date[]) as emptied (day)""",
            emptied=exp.Array(expressions=[exp.convert(day) for day in self.emptied]),
            changes=self.changes,
            full_load=FULL_LOAD,
            snapshot=SNAPSHOT,
            rows_per_file=ROWS_PER_FILE,
        )


def _in_runs_of_order_by(events: exp.Expr, apart: Sequence[exp.Expr]) -> exp.Expr:
    """Adds `_lg_run` and `_lg_order`. A full load starts a run.

    A delete often carries only its key. Without a value for `order_by`, it follows all that had arrived before it.
    """
    so_far = "order by _lg_day, _lg_seq, _lg_op"
    return tree(
        f"""select
            *,
            coalesce(
                _lg_position,
                case when _lg_op = 'delete' then max(_lg_position) over (partition by $apart, _lg_run {so_far}) end
            ) as _lg_order
        from (select *, count_if(_lg_is_load) over (partition by $apart {so_far}) as _lg_run from $events)""",
        events=events,
        apart=apart,
    )
