"""The queries that build current rows and zippers from each key's last change of each day."""

from abc import abstractmethod
from collections.abc import Sequence
from datetime import date

from sqlglot import exp

from layergate.partitions.sql.calls import CallInput
from layergate.partitions.sql.changes import KeyedCall, Log
from layergate.warehouse.tree import column, named, tree

_OF_STATES = ("_lg_day", "_lg_is_deleted", "_lg_first_day")


class Keyed(KeyedCall):
    """A macro that replays changes from the day `first` on. Published rows stand in for the days before it."""

    def query(self, given: CallInput) -> exp.Expr:
        own = given.columns and [name for name in given.columns if self.is_data(name)]
        log = Log(self, self.changes(given.rows), own, as_text=given.as_text)
        states = self.states(log, log.day_ends(log.ordered(log.every_key)), is_good=exp.true())
        return self.result(log, states)

    def states(self, log: Log, day_ends: exp.Expr, *, is_good: exp.Expr) -> exp.Expr:
        """Selects each key's state at the end of each day, ignoring a day whose last upsert fails `is_good`."""
        return tree(
            """select $own, _lg_day, _lg_is_deleted,
                case when _lg_op = 'upsert' and $is_good then _lg_day end as _lg_first_day
            from $day_ends where _lg_is_deleted or $is_good""",
            own=log.own_columns("_lg_day", "_lg_op", "_lg_is_deleted", "_lg_is_newest"),
            day_ends=day_ends,
            is_good=is_good,
        )

    def _state_changes(self, log: Log, states: exp.Expr) -> exp.Expr:
        """Selects the states that differ from the key's previous state. A different `_file` alone is no change."""
        values = tree("struct_pack(*columns($own))", own=log.own_columns(*_OF_STATES)[0])
        if log.columns is not None:
            own = (name for name in log.columns if name != "_file")
            cells = [tree("$value::varchar", value=column(n)) if n in log.as_text else column(n) for n in own]
            values = tree("row($cells)", cells=cells)
        return tree(
            """select * from (
                select
                    *,
                    lag(_lg_state) over (partition by $keys order by _lg_day) as _lg_was,
                    min(_lg_first_day) over (partition by $keys) as _lg_first_seen
                from (
                    select *, case when _lg_is_deleted then null else _lg_values end as _lg_state
                    from (select *, $values as _lg_values from $states)
                )
            )
            where _lg_state is distinct from _lg_was""",
            keys=self.keys,
            values=values,
            states=states,
        )

    def _own(self, log: Log, *more: str) -> list[exp.Expr]:
        return log.own_columns(*_OF_STATES, "_lg_values", "_lg_state", "_lg_was", "_lg_first_seen", *more)

    def _outline(self, rows: exp.Expr, added: Sequence[exp.Expr]) -> exp.Expr:
        return tree(
            """select $own, $added from $rows where $op = 'upsert'
            qualify row_number() over (partition by $keys order by $position) = 1""",
            own=exp.Star(except_=[column(self.day), column("_change")]),
            added=added,
            rows=rows,
            op=self.op,
            position=self.position,
            keys=self.keys,
        )

    @property
    @abstractmethod
    def added_columns(self) -> tuple[str, str]:
        """The two columns that the macro adds to each row. The first is the day on which that version arrived."""

    @abstractmethod
    def result(self, log: Log, states: exp.Expr) -> exp.Expr:
        """The rows to write."""

    @abstractmethod
    def published_states(self, log: Log, published: exp.Expr, first: date) -> exp.Expr:
        """Selects each published key's state on the day before `first`, as far as its published rows show it."""

    @abstractmethod
    def touched(self, log: Log, published: exp.Expr, first: date, *, corrects: bool) -> exp.Expr:
        """The keys that the days from `first` on can change, each with the day from which its changes are replayed."""

    def rewritable(self, published: exp.Expr, touched: exp.Expr, first: date) -> exp.Expr:
        """The published rows that a replay from `first` on can change."""
        return tree(
            "select * from $published as published where exists (select 1 from $touched as touched where $same_key)",
            published=published,
            touched=touched,
            same_key=self.same_key("published", "touched"),
        )

    def differing(self, rows: exp.Expr, others: exp.Expr, first: date) -> exp.Expr:
        """Selects `rows`, except those that arrived before `first` and are unchanged in `others`."""
        same = [column(name, "these").eq(column(name, "others")) for name in self.added_columns]
        return tree(
            """select * from $rows as these
            where not exists (select 1 from $others as others where $same and $came < $first)""",
            rows=rows,
            others=others,
            same=exp.and_(self.same_key("these", "others"), *same),
            came=column(self.added_columns[0], "others"),
            first=first,
        )

    def _mentioned(self, log: Log, published: exp.Expr, first: date) -> exp.Expr:
        return tree(
            """select $keys from $changes where _lg_day >= $first and _lg_op <> 'truncate'
            union
            select $keys from $published where exists (select 1 from $truncates where _lg_day >= $first)""",
            keys=self.keys,
            changes=log.changes,
            published=published,
            truncates=log.truncates,
            first=first,
        )


class CurrentRows(Keyed):
    @property
    def added_columns(self) -> tuple[str, str]:
        return self.day, "_first_dt"

    def outline(self, rows: exp.Expr) -> exp.Expr:
        return self._outline(rows, [column(self.day), named(column(self.day), "_first_dt")])

    def result(self, log: Log, states: exp.Expr) -> exp.Expr:
        return tree(
            """select $own, $day, _lg_first_seen as _first_dt
            from (select *, row_number() over (partition by $keys order by _lg_day desc) as _lg_rank from $turns)
            where _lg_rank = 1 and not _lg_is_deleted""",
            own=self._own(log, "_lg_rank"),
            day=named(column("_lg_day"), self.day),
            keys=self.keys,
            turns=self._state_changes(log, states),
        )

    def published_states(self, log: Log, published: exp.Expr, first: date) -> exp.Expr:
        """For a row that has changed since `first`, only the day on which its key was first seen is known."""
        return tree(
            """select $own, case when $day < $first then $day else $never end as _lg_day,
                $day >= $first as _lg_is_deleted, _first_dt as _lg_first_day
            from $published where _first_dt < $first""",
            own=log.own_columns(),
            day=column(self.day),
            published=published,
            first=first,
            never=date.min,
        )

    def touched(self, log: Log, published: exp.Expr, first: date, *, corrects: bool) -> exp.Expr:
        """A correction can take back a change or a delete, and then the key's whole history is replayed."""
        return tree(
            """select $touched_keys, case when $published_day < $first then $first else $never end as _lg_start
            from (
                select * from $mentioned
                union
                select $keys from $published where $day >= $first
                union
                select $keys from $changes as changes
                where $corrects and _lg_op <> 'truncate'
                    and not exists (select 1 from $published as published where $is_published)
            ) as touched
            left join $published as published on $same_key""",
            touched_keys=[column(name, "touched") for name in self.key],
            keys=self.keys,
            day=column(self.day),
            published_day=column(self.day, "published"),
            mentioned=self._mentioned(log, published, first),
            published=published,
            changes=log.changes,
            first=first,
            never=date.min,
            corrects=exp.convert(corrects),
            is_published=self.same_key("changes", "published"),
            same_key=self.same_key("touched", "published"),
        )

    def without_history(self, published: exp.Expr, states: exp.Expr, first: date, cutoff: date) -> exp.Expr:
        """Selects the keys that a replay would lose: their earlier changes have expired, and no later one is left."""
        return tree(
            """select 1 from $published as published
            where _first_dt < $cutoff and $day >= $first
                and not exists (select 1 from $states as states where $same_key)""",
            published=published,
            states=states,
            day=column(self.day),
            first=first,
            cutoff=cutoff,
            same_key=self.same_key("published", "states"),
        )


class Zipper(Keyed):
    @property
    def added_columns(self) -> tuple[str, str]:
        return "valid_from", "valid_to"

    def outline(self, rows: exp.Expr) -> exp.Expr:
        valid_to = tree("coalesce($day, $end)", day=column(self.day), end=date.max)
        return self._outline(rows, [named(column(self.day), "valid_from"), named(valid_to, "valid_to")])

    def result(self, log: Log, states: exp.Expr) -> exp.Expr:
        return tree(
            """select $own, _lg_day as valid_from, _lg_until as valid_to
            from (select *, lead(_lg_day, 1, $end) over (partition by $keys order by _lg_day) as _lg_until from $turns)
            where not _lg_is_deleted""",
            own=self._own(log, "_lg_until"),
            keys=self.keys,
            end=date.max,
            turns=self._state_changes(log, states),
        )

    def published_states(self, log: Log, published: exp.Expr, first: date) -> exp.Expr:
        return tree(
            """select $own, valid_from as _lg_day, false as _lg_is_deleted, valid_from as _lg_first_day
            from $published where valid_from < $first and valid_to >= $first""",
            own=log.own_columns(),
            published=published,
            first=first,
        )

    def rewritable(self, published: exp.Expr, touched: exp.Expr, first: date) -> exp.Expr:
        return super().rewritable(_valid_until_at_least(published, first), touched, first)

    def touched(self, log: Log, published: exp.Expr, first: date, *, corrects: bool) -> exp.Expr:
        open_versions = _valid_until_at_least(published, first)
        return tree(
            """select *, $first as _lg_start from (
                select * from $mentioned
                union
                select $keys from $published where valid_from >= $first or (valid_to >= $first and valid_to < $end)
            )""",
            keys=self.keys,
            mentioned=self._mentioned(log, open_versions, first),
            published=published,
            first=first,
            end=date.max,
        )


def _valid_until_at_least(published: exp.Expr, first: date) -> exp.Expr:
    return tree("select * from $published where valid_to >= $first", published=published, first=first)
