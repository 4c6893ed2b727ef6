"""Loads current rows or a zipper, by replaying the changes from the first day that is redone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cache

from sqlglot import exp

from layergate.errors import UserError
from layergate.partitions.change_log import as_upserts, read_log
from layergate.partitions.columns import refuse_lost_values
from layergate.partitions.contents import count_rows
from layergate.partitions.handover import LoadQuery, ReplacedRows, Upserts
from layergate.partitions.load import Load, Written
from layergate.partitions.mass_deletes import Tally, applied_days, mass_deletes, may_have_loads, of_the_only_day
from layergate.partitions.sql.changes import Log
from layergate.partitions.sql.keyed import CurrentRows, Keyed
from layergate.partitions.sql.lost_keys import Turns, loads_from, without_deletes
from layergate.partitions.state import RowCounts
from layergate.project.files import CHANGE_TYPE
from layergate.project.graph import OUR_DIALECT
from layergate.project.nodes import Relation
from layergate.text import count, digest
from layergate.warehouse.base import Warehouse
from layergate.warehouse.columns import Column, Columns
from layergate.warehouse.sql import literal
from layergate.warehouse.tree import column, named, parsed, raw, transpiled, tree

_LOST_KEY = (
    "A corrected day no longer has a good row for a key, and the earlier version of that key has expired, so this "
    "would lose history. Put the right row for the key, or its delete, in the corrected file."
)


@dataclass(frozen=True)
class _Replay(Upserts):
    """The changes that a build applies, as far as they can be worked out before the rules have judged them."""

    log: Log
    ordered: exp.Expr
    ends: exp.Expr
    """Each key's last change of each day."""
    before: exp.Expr | None
    """The published rows that the changes can affect, or None if the whole table is replaced."""
    has_loads: bool
    """Whether any day to replay has a full export, a full load or the keys that a load found deleted."""


@dataclass(frozen=True)
class KeyedLoad(Load):
    @property
    def call(self) -> Keyed:
        assert self.outlook.model.keyed
        return self.outlook.model.keyed

    @property
    def first(self) -> date:
        """The first day to replay."""
        if self.plan.replaces_table or not self.plan.kept:
            return date.min
        return min(max(self.plan.kept), date.max - timedelta(1)) + timedelta(1)

    @property
    def cutoff(self) -> date:
        """The changes of the days before this one have expired."""
        expired = [day for day, why in self.plan.frozen.items() if why == "expired"]
        return max(expired) + timedelta(1) if expired else date.min

    def upserts(self, warehouse: Warehouse) -> Upserts | None:
        if not self.plan.writes:
            return None
        log, own, has_loads = self._log(warehouse)
        ordered, before = self._ordered(warehouse, log, own)
        ordered = _temporary(warehouse, ordered) if log.has_messages else ordered
        ends, recorded = _temporary(warehouse, log.day_ends(ordered)), self.outlook.state.partitions
        return _Replay(
            source=as_upserts(warehouse, log, own, ends, "_lg_is_newest"),
            own=list(own),
            key=self.call.key,
            day=self.call.day,
            first=self.first,
            refused={day: None if p.is_adopted else p.refused for day, p in recorded.items() if day < self.first},
            notes=self._notes_on_dropped(warehouse, ordered) if log.has_messages else [],
            mass_deletes=(),
            log=log,
            ordered=ordered,
            ends=ends,
            before=before,
            has_loads=has_loads,
        )

    def upserts_of(self, warehouse: Warehouse, replay: Upserts, refused: str) -> str:
        """A table of all the upserts of each refused key and day, numbered by `_lg_row` in their order."""
        assert isinstance(replay, _Replay)
        rows = tree(
            """select ordered.* from $ordered as ordered join $refused as refused on $same
            where not _lg_is_redelivered and not _lg_is_stale""",
            ordered=replay.ordered,
            refused=parsed(refused),
            same=self._same_key_and_day("ordered", "refused"),
        )
        upserts = as_upserts(warehouse, replay.log, Columns(replay.own), rows, "_lg_place")
        return warehouse.create_temp_table(
            f"select *, row_number() over (order by _lg_place) as _lg_row from {upserts}"
        )

    def falling_back(self, warehouse: Warehouse, replay: Upserts, refused: str, passing: str) -> tuple[Upserts, str]:
        """Puts the day's last `passing` upsert in the place of a refused one. Also returns those that had none."""
        assert isinstance(replay, _Replay)
        ranked = tree(
            """select * from (
                select *, row_number() over (partition by $keys, _lg_day order by _lg_row desc) as _lg_rank
                from $passing
            ) where _lg_rank = 1""",
            keys=self.call.keys,
            passing=parsed(passing),
        )
        good, same = _temporary(warehouse, ranked), self._same_key_and_day("these", "good")

        def others(rows: exp.Expr) -> exp.Expr:
            without = "select * from $rows as these where not exists (select 1 from $good as good where $same)"
            return tree(without, rows=rows, good=good, same=same)

        ends = tree(
            """select * from $others union all
            select $own, these._lg_day, _lg_op, _lg_is_deleted, _lg_is_newest
            from $ends as these join $good as good on $same""",
            others=others(replay.ends),
            own=[column(each.name, "good") for each in replay.own],
            ends=replay.ends,
            good=good,
            same=same,
        )
        still_refused = warehouse.create_temp_table(warehouse.sql(others(parsed(refused))))
        return replace(replay, ends=_temporary(warehouse, ends)), still_refused

    def _same_key_and_day(self, left: str, right: str) -> exp.Expr:
        return exp.and_(self.call.same_key(left, right), column("_lg_day", left).eq(column("_lg_day", right)))

    def with_mass_deletes(
        self, warehouse: Warehouse, replay: Upserts, refused: str | None, waivers: Mapping[date, str]
    ) -> Upserts:
        """Finds the days that delete most of the keys, and takes out the deletes that are set aside."""
        assert isinstance(replay, _Replay)
        if not replay.has_loads:
            return replay
        call, first, log, before, states = (
            self.call,
            self.first,
            replay.log,
            replay.before,
            self._states(replay, refused),
        )
        turns = Turns(log, states if before is None else self._after_published(log, states, before), first)

        def tallies(of_keys_before: date | None = None) -> list[Tally]:
            found = warehouse.rows(warehouse.sql(turns.tallies(of_keys_before)))
            return sorted((day, int(step), int(lost)) for day, step, lost in found)

        def held(rows: exp.Expr) -> int:
            query = tree(
                "select count(*) from $rows where not _lg_is_deleted", rows=call.published_states(log, rows, first)
            )
            return warehouse.value(warehouse.sql(query))

        @cache
        def untouched() -> int:
            return 0 if before is None else held(self._published(warehouse, Columns(replay.own))) - held(before)

        days, applied = tallies(), applied_days(self.outlook.state, self.outlook.current)
        judged = {day for day, *_ in days if day >= first} - applied
        found, ends = list(mass_deletes(days, judged, waivers, untouched, tallies)), replay.ends
        found += of_the_only_day(self.outlook.state, applied, days, waivers) if before is None else ()
        if undone := [warehouse.sql(turns.undone(each.day, each.until)) for each in found if each.until]:
            ends = without_deletes(log, ends, parsed(warehouse.create_temp_table(" union all ".join(undone))))
        return replace(replay, mass_deletes=found, ends=ends)

    def _after_published(self, log: Log, states: exp.Expr, before: exp.Expr) -> exp.Expr:
        return exp.Union(this=states, expression=self.call.published_states(log, before, self.first), distinct=False)

    def _query(
        self, warehouse: Warehouse, quarantine: Relation | None, upserts: Upserts | None, refused: str | None
    ) -> LoadQuery:
        """Runs the replay's earlier steps into temporary tables, and returns the SELECT for the last step."""
        assert isinstance(upserts, _Replay)
        call, first, log, before = self.call, self.first, upserts.log, upserts.before
        states, days = self._states(upserts, refused), f"_day >= {literal(first)}"
        if before is None:
            return LoadQuery(transpiled(call.result(log, states), warehouse.dialect), days)
        if self.cutoff > date.min and isinstance(call, CurrentRows):
            _refuse_any(warehouse, call.without_history(before, states, first, self.cutoff), _LOST_KEY)
        after = _temporary(warehouse, call.result(log, self._after_published(log, states, before)))
        replaced = warehouse.create_temp_table(warehouse.sql(call.differing(before, after, first)))
        return LoadQuery(transpiled(call.differing(after, before, first), warehouse.dialect), days, replaced)

    def _replaced(self, warehouse: Warehouse, query: LoadQuery, batch: Columns) -> ReplacedRows:
        refuse_lost_values(warehouse, self.node, batch, "true", from_files=False)
        return ReplacedRows(keys=self.node.unique_key, keys_from=query.keys) if query.keys else ReplacedRows()

    def written(self, warehouse: Warehouse, table: str) -> Written:
        """The table is not partitioned by day, so each day's checksum is that of its changes."""
        days, summary, came = self.outlook.current.days, self.outlook.state.summary, self.outlook.model.day_column
        sums = {day: digest(days[day].checksums) for day in self.plan.redo if day in days and days[day].has_rows}
        if self.is_no_op and summary and summary.rows and not self.plan.given_up:
            return Written(sums, summary.rows)
        columns = warehouse.columns(table)
        counts = count_rows(warehouse, table, str(columns[came].day(self.project.config.timezone)))
        return Written(sums, RowCounts(came, counts, digest(columns.types)))

    def _log(self, warehouse: Warehouse) -> tuple[Log, Columns, bool]:
        """Also says whether the days to replay have full exports or loads."""
        model = self.outlook.model
        log, own = read_log(warehouse, model)
        probes = [tree("select 1 from $log where _lg_digest is not null", log=log.changes)]
        probes += [loads_from(log, self.first)] if may_have_loads(self.project, self.node) else []
        has_messages, *loads = _have_rows(warehouse, probes)
        has_loads = any(loads) or any(day >= self.first for day in self.outlook.emptied)
        if self.plan.checks_undated or not model.traces_day:
            undated = tree("select 1 from $changes where _lg_day is null", changes=log.changes)
            _refuse_any(warehouse, undated, f"Some changes have no day in `{self.call.day}`. Fill it in.")
        return replace(log, emptied=self.outlook.emptied, has_messages=has_messages), own, has_loads

    def _ordered(self, warehouse: Warehouse, log: Log, own: Columns) -> tuple[exp.Expr, exp.Expr | None]:
        """Returns the changes to replay in their order, and the published rows that they can affect."""
        if self.plan.replaces_table:
            return log.ordered(log.every_key), None
        call, first, published = self.call, self.first, self._published(warehouse, own)
        corrects = any(day >= first for day in self.outlook.state.partitions)
        touched = _temporary(warehouse, call.touched(log, published, first, corrects=corrects))
        before = _temporary(warehouse, call.rewritable(published, touched, first))
        return log.ordered(touched, self._expired_changes(call, published, touched)), before

    def _states(self, replay: _Replay, refused: str | None) -> exp.Expr:
        call, log, ends = self.call, replay.log, replay.ends
        if refused is None:
            return call.states(log, ends, is_good=exp.true())
        marked = tree(
            """select ends.*, refused._lg_day is null as _lg_is_good
            from $ends as ends left join $refused as refused on $same""",
            ends=ends,
            refused=parsed(refused),
            same=self._same_key_and_day("ends", "refused"),
        )
        return call.states(log, marked, is_good=column("_lg_is_good"))

    def _notes_on_dropped(self, warehouse: Warehouse, ordered: exp.Expr) -> list[str]:
        """Counts the redelivered and late messages. A message counts once, however many keys it has."""
        query = tree(
            """select count_if(is_redelivered), count_if(is_late) from (
                select
                    bool_and(_lg_is_redelivered) as is_redelivered,
                    bool_and(_lg_is_stale and not _lg_is_redelivered) as is_late
                from $ordered where _lg_day >= $first and _lg_digest is not null group by _lg_day, _lg_seq
            )""",
            ordered=ordered,
            first=self.first,
        )
        [(redelivered, late)] = warehouse.rows(warehouse.sql(query))
        notes = [f"Dropped {count(redelivered, 'redelivered message')}."] if redelivered else []
        if late and not self.call.order_by:
            notes.append(f"Dropped {count(late, 'late message')}: an earlier day had a newer change to the row.")
        return notes

    def _published(self, warehouse: Warehouse, own: Columns) -> exp.Expr:
        """Selects the published rows, converted to the columns and types that the changes have now."""
        held = warehouse.columns(self.node.in_sql)

        def cell(wanted: Column) -> exp.Expr:
            found = held.get(wanted.name)
            if found and found.type == wanted.type:
                return named(column(found.name), wanted.name)
            value = column(found.name) if found else exp.null()
            return named(exp.TryCast(this=value, to=exp.DataType.build(wanted.type, dialect=OUR_DIALECT)), wanted.name)

        cells = [*map(cell, own), *(named(tree("$day::date", day=column(n)), n) for n in self.call.added_columns)]
        return tree("select $cells from $table", cells=cells, table=raw(self.node.in_sql))

    def _expired_changes(self, call: Keyed, published: exp.Expr, touched: exp.Expr) -> exp.Expr | None:
        """Turns published rows into stand-ins for their expired changes, so an older row by `order_by` still loses."""
        if not call.order_by or self.cutoff == date.min:
            return None
        came = column(call.added_columns[0])
        rows = tree(
            f"""select *, $day, row(0, 'upsert', null, null, null, null)::{CHANGE_TYPE} as _change
            from $published as published
            where $came < $cutoff and exists (select 1 from $touched as touched where $same_key)""",
            day=[] if isinstance(call, CurrentRows) else [named(came, call.day)],
            published=published,
            came=came,
            cutoff=self.cutoff,
            touched=touched,
            same_key=call.same_key("published", "touched"),
        )
        return call.changes(rows)


def _temporary(warehouse: Warehouse, query: exp.Expr) -> exp.Expr:
    return raw(warehouse.transpile(warehouse.create_temp_table(warehouse.sql(query))))


def _have_rows(warehouse: Warehouse, queries: Sequence[exp.Expr]) -> list[bool]:
    """Asks about all the queries in one statement."""
    probes = (f"select {n} from (select 1 from ({warehouse.sql(query)}) limit 1)" for n, query in enumerate(queries))
    found = {n for (n,) in warehouse.rows(" union all ".join(probes))}
    return [n in found for n in range(len(queries))]


def _refuse_any(warehouse: Warehouse, query: exp.Expr, problem: str) -> None:
    if any(_have_rows(warehouse, [query])):
        raise UserError(problem)
