"""Loads current rows or a zipper, by replaying the changes from the first day that is redone."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property

from sqlglot import exp

from layergate.errors import UserError
from layergate.partitions.columns import refuse_lost_values
from layergate.partitions.handover import ReplacedRows, Upserts
from layergate.partitions.load import Load
from layergate.partitions.model import Model
from layergate.partitions.sql.changes import Log
from layergate.partitions.sql.keyed import CurrentRows, Keyed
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
class _Replay:
    """The changes that a build applies, as far as they can be worked out before the rules have judged them."""

    log: Log
    own: Columns
    ends: exp.Expr
    """Each key's last change of each day."""
    before: exp.Expr | None = None
    """The published rows that the changes can affect, or None if the whole table is replaced."""


def read_log(warehouse: Warehouse, model: Model) -> tuple[Log, Columns]:
    """Returns the model's change log and its data columns. The log is a subquery, so each use can filter it."""
    call = model.keyed
    assert call
    sql = f"(\n{model.template.filled(lambda *_: call.all_rows)}\n)"
    columns = warehouse.columns(warehouse.raw_sql(sql))
    for name in (name for name in [*call.key, call.day, "_change"] if name not in columns):
        raise UserError(f"The changes of {model.node.name} have no column `{name}`. Select it in their model.")
    own = Columns(found for found in columns if call.is_data(found.name))
    return Log(call, call.changes(raw(sql)), own.names, as_text=[c.name for c in own if not c.has_equality]), own


def all_upserts(warehouse: Warehouse, model: Model) -> str:
    """Returns a query for every upsert in the log, with the data columns and added columns of `Upserts.source`."""
    log, own = read_log(warehouse, model)
    return _as_upserts(warehouse, log, own, log.changes)


def _as_upserts(warehouse: Warehouse, log: Log, own: Columns, changes: exp.Expr) -> str:
    day = column("_lg_day")
    added = {log.call.day: day, "_first_dt": day, "valid_from": day, "valid_to": exp.convert(date.max)}
    query = tree(
        "select *, $added from (select $own, $working from $changes where _lg_op = 'upsert')",
        added=[named(value, name) for name, value in added.items() if name not in own],
        own=log.own_columns(),
        working=[day, *([] if changes is log.changes else [column("_lg_is_newest")])],
        changes=changes,
    )
    return f"({warehouse.sql(query)})"


class KeyedLoad(Load):
    _replaced_keys: str | None = None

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

    def upserts(self) -> Upserts | None:
        if not self.plan.writes:
            return None
        replay, recorded = self._replay, self.outlook.state.partitions
        earlier = {day: None if p.is_adopted else p.refused for day, p in recorded.items() if day < self.first}
        source = _as_upserts(self._warehouse, replay.log, replay.own, replay.ends)
        return Upserts(source, list(replay.own), self.call.key, self.call.day, self.first, earlier)

    def select(self, quarantine: Relation | None, refused: str | None) -> str:
        """Runs the replay's earlier steps into temporary tables, and returns the SELECT for the last step."""
        if not self.plan.writes:
            return self.no_rows
        call, first, dialect = self.call, self.first, self._warehouse.dialect
        log, before, states = self._replay.log, self._replay.before, self._states(refused)
        if before is None:
            return transpiled(call.result(log, states), dialect)
        if self.cutoff > date.min and isinstance(call, CurrentRows):
            self._refuse_any(call.without_history(before, states, first, self.cutoff), _LOST_KEY)
        both = exp.Union(this=states, expression=call.published_states(log, before, first), distinct=False)
        after = self._temporary(call.result(log, both))
        self._replaced_keys = self._warehouse.create_temp_table(
            self._warehouse.sql(call.differing(before, after, first))
        )
        return transpiled(call.differing(after, before, first), dialect)

    def written(self, day: exp.Expr) -> exp.Expr:
        return tree("$day >= $first", day=day, first=self.first) if self.plan.writes else exp.false()

    def replaced(self) -> ReplacedRows:
        if self._replaced_keys is None:
            return ReplacedRows(literal(self.plan.replaces_table))
        return ReplacedRows(keys=self.node.unique_key, keys_from=self._replaced_keys)

    def check_columns(self, batch: Columns) -> None:
        if not self.plan.replaces_table:
            refuse_lost_values(self._warehouse, self.node, batch, "true", from_files=False)

    def _checksums(self, source: str) -> Mapping[date, str]:
        """The table is not partitioned by day, so each day's checksum is that of its changes."""
        days = self.outlook.current.days
        return {day: digest(days[day].checksums) for day in self.plan.redo if day in days and days[day].has_rows}

    @cached_property
    def _replay(self) -> _Replay:
        model, call, first = self.outlook.model, self.call, self.first
        log, own = read_log(self._warehouse, model)
        has_messages = self._has_rows(tree("select 1 from $log where _lg_digest is not null", log=log.changes))
        log = replace(log, emptied=self.outlook.emptied, has_messages=has_messages)
        if self.plan.checks_undated or not model.traces_day:
            undated = tree("select 1 from $changes where _lg_day is null", changes=log.changes)
            self._refuse_any(undated, f"Some changes have no day in `{call.day}`. Fill it in.")
        if self.plan.replaces_table:
            return _Replay(log, own, self._day_ends(log, log.ordered(log.every_key)))
        published = self._published(call, own)
        corrects = any(day >= first for day in self.outlook.state.partitions)
        touched = self._temporary(call.touched(log, published, first, corrects=corrects))
        before = self._temporary(call.rewritable(published, touched, first))
        ordered = log.ordered(touched, self._expired_changes(call, published, touched))
        return _Replay(log, own, self._day_ends(log, ordered), before)

    def _day_ends(self, log: Log, ordered: exp.Expr) -> exp.Expr:
        if log.has_messages:
            ordered = self._temporary(ordered)
            self._note_dropped(ordered)
        return self._temporary(log.day_ends(ordered))

    def _states(self, refused: str | None) -> exp.Expr:
        call, log, ends = self.call, self._replay.log, self._replay.ends
        if refused is None:
            return call.states(log, ends, is_good=exp.true())
        marked = tree(
            """select ends.*, refused._lg_day is null as _lg_is_good
            from $ends as ends left join $refused as refused on $same_key and ends._lg_day = refused._lg_day""",
            ends=ends,
            refused=parsed(refused),
            same_key=call.same_key("ends", "refused"),
        )
        return call.states(log, marked, is_good=column("_lg_is_good"))

    def _note_dropped(self, ordered: exp.Expr) -> None:
        """Adds notes on the redelivered and late messages. A message counts once, however many keys it has."""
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
        [(redelivered, late)] = self._warehouse.rows(self._warehouse.sql(query))
        if redelivered:
            self.notes.append(f"Dropped {count(redelivered, 'redelivered message')}.")
        if late and not self.call.order_by:
            self.notes.append(f"Dropped {count(late, 'late message')}: an earlier day had a newer change to the row.")

    def _published(self, call: Keyed, own: Columns) -> exp.Expr:
        """Selects the published rows, converted to the columns and types that the changes have now."""
        held = self._warehouse.columns(self.node.in_sql)

        def cell(wanted: Column) -> exp.Expr:
            found = held.get(wanted.name)
            if found and found.type == wanted.type:
                return named(column(found.name), wanted.name)
            value = column(found.name) if found else exp.null()
            return named(exp.TryCast(this=value, to=exp.DataType.build(wanted.type, dialect=OUR_DIALECT)), wanted.name)

        cells = [*map(cell, own), *(named(tree("$day::date", day=column(n)), n) for n in call.added_columns)]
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

    def _temporary(self, query: exp.Expr) -> exp.Expr:
        return raw(self._warehouse.transpile(self._warehouse.create_temp_table(self._warehouse.sql(query))))

    def _has_rows(self, query: exp.Expr) -> bool:
        return bool(self._warehouse.rows(f"select 1 from ({self._warehouse.sql(query)}) limit 1"))

    def _refuse_any(self, query: exp.Expr, problem: str) -> None:
        if self._has_rows(query):
            raise UserError(problem)
