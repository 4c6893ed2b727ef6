"""Loads a generated model by day, as its analysis allows, and compares that with the whole query.

The analysis, and the SQL for a row's day, are the product's. Which days have changed is worked out here, from the rows.
"""

import os
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from types import SimpleNamespace

from layergate.partitions.checksums import day_of as day_in_sql
from layergate.partitions.joined_rows import joined_rows
from layergate.partitions.model import analyse
from layergate.partitions.sql.calls import CallInput, Days
from layergate.partitions.sql.template import Template, placeholder_of
from layergate.project.config import Config
from layergate.project.graph import Project
from layergate.project.nodes import Node, Relation
from layergate.warehouse.base import QueryError
from layergate.warehouse.tree import raw, transpiled, tree
from partitions.queries.grammar import Grammar, in_sql
from partitions.queries.tables import DAYS, OPEN, PROJECT_ZONE, SESSION_ZONE, TABLES, changed, day_of, refill, some_rows

SEEDS_PER_FILLING = 20
ENDLESS_SEEDS = {53218}  # DuckDB never finishes the whole query


def seeds(sample):
    """The first seed and the number of valid queries to run: `QUERIES` is a number, or `first+number`."""
    first, _, wanted = os.environ.get("QUERIES", str(sample)).rpartition("+")
    return int(first or 0), int(wanted)


@dataclass
class Tally:
    ran: int = 0
    refused: int = 0
    accepted: int = 0
    """The queries with an input that is filtered by day."""
    skipped_days: int = 0
    """The queries whose result changed while a day with rows was kept."""
    spared_by_keys: int = 0
    """The queries that kept a day although a table that they read whole had changed."""
    differences: list = field(default_factory=list)

    def __str__(self):
        return (
            f"{self.ran:,} queries ran, and the engine refused {self.refused:,} more. The proof accepted "
            f"{self.accepted / self.ran:.1%}. In {self.skipped_days / self.ran:.1%} the result changed and a day was "
            f"kept, and {self.spared_by_keys:,} kept one past a change to a dimension. Differences: {len(self.differences)}."
        )


def _node(name, **fields):
    return Node(name, name, "model", "", "", "table", Relation("db", "main", name), in_sql=in_sql(name), **fields)


class Oracle:
    def __init__(self, connect, grammar=Grammar):
        """`connect` opens an empty database, and returns its `Warehouse` and a function.

        That sends SQL as it is, and returns the names of the columns and the rows, or raises a `QueryError`.
        """
        self._connect, self._grammar = connect, grammar
        self.node = _node("model", parents=tuple(TABLES), loads="days")
        nodes = {node.id: node for node in [self.node, *map(_node, TABLES)]}
        self.project = Project("shop", Path(), Config(timezone=PROJECT_ZONE), nodes)
        self._open()

    def _open(self):
        self.warehouse, self.execute = self._connect()
        self.execute(f"create schema if not exists main; set search_path = 'main'; set timezone = '{SESSION_ZONE}'")
        for name, columns in TABLES.items():
            self.execute(f"create table main.{name} ({', '.join(map(' '.join, columns.items()))})")
        self._columns, self._filling, self.rows = {}, None, {}

    def run(self, first, wanted):
        tally, seed = Tally(), first
        while tally.ran < wanted:
            if seed not in ENDLESS_SEEDS:
                self.check(seed, tally)
            seed += 1
            if seed % 5000 == 0:
                print(f"Before seed {seed}: {tally}", *tally.differences[-3:], sep="\n", flush=True)
            assert tally.refused < 100 + tally.ran, "the engine refuses most queries"
        return tally

    def check(self, seed, tally, containing=""):
        rng = random.Random(seed)
        grammar = self._grammar(rng, is_duckdb=self.warehouse.name == "DuckDB")
        template = Template(grammar.model(), grammar.calls, self.warehouse.dialect)
        if not template.calls or containing not in template.text:
            return
        self._fill(seed // SEEDS_PER_FILLING)
        touched = dict.fromkeys(rng.choices(grammar.tables, k=rng.choice([1, 1, 1, 2])))
        after = self.rows | {table: changed(rng, table, self.rows[table]) for table in touched}
        model = analyse(self.project, self.node, template, self._columns_of)
        whole = self._sql(model, {})
        self.execute("begin")
        expected = None
        try:
            published = self._by_day(whole)
            found_before = self._looked_up(model)
            self.execute("; ".join(refill(table, after[table]) for table in touched))
            expected, found_now = self._by_day(whole), self._looked_up(model)
            same = {(day, name) for day, was in found_before.items() for name in was.items() & found_now[day].items()}
            redo, filters = self._plan(model, after, published, rng, {(day, name) for day, (name, _) in same})
            sql = self._sql(model, filters)
            built = self._by_day(sql) if filters else expected
        except QueryError as error:
            if self._roll_back() and expected is not None:
                tally.differences.append(f"Seed {seed} fails only by day, with {error}:\n{sql}")
            else:
                tally.refused += 1
            return
        self._roll_back()
        kept = {day: rows for day, rows in published.items() if redo is not None and day not in redo}
        found = kept | {day: rows for day, rows in built.items() if redo is None or day in redo}
        tally.ran += 1
        tally.accepted += bool(model.filters)
        tally.spared_by_keys += bool(kept) and any(table.name in touched for table in model.joins)
        tally.skipped_days += bool(kept) and published != expected
        if found != expected:
            days = sorted(str(day) for day in {*found, *expected} if found.get(day) != expected.get(day))
            tally.differences.append(f"Seed {seed} differs on {', '.join(days)} after a change to {', '.join(touched)}:\n{sql}")  # fmt: skip

    def _roll_back(self):
        """Returns whether the database is still alive. An internal error of DuckDB's ends it."""
        try:
            self.execute("rollback")
        except QueryError:
            self._open()
            return False
        return True

    def _looked_up(self, model):
        """These checksums are the product's. On PostgreSQL, its SQL for the day of a text needs a helper function."""
        if self.warehouse.name != "DuckDB" and any(j.facts.name == "f" for js in model.joins.values() for j in js):
            return {}
        tables = SimpleNamespace(columns=self._columns_of, is_pending=lambda table: False)
        days = {DAYS[0] + timedelta(n) for n in range(-3, 12)}
        try:
            return joined_rows(self.warehouse, PROJECT_ZONE, model, tables, days)
        except QueryError as error:
            raise AssertionError(f"Only the checksums fail:\n{model.template.text}") from error

    def _plan(self, model, after, published, rng, same):
        """Returns the days to redo, or None for any that the SQL gives, and the filter of each call that has one."""
        names = [table.name.lower() for table in model.whole]
        restated = [name for name in names if name not in TABLES or after[name] != self.rows[name]]
        if restated and not model.knows_all_days:
            return None, {}
        known, moved, checks_undated = set(published), set(), False
        for read in model.daily:
            was, now = (self._days_of(read, rows[read.table.name]) for rows in (self.rows, after))
            reach = range(read.binding.before + 1)
            checks_undated |= was.pop(None, None) != now.pop(None, None)
            if read.gives_days:
                known |= {*was, *now}
            if not model.knows_all_days and not read.binding.until:
                known |= {day + timedelta(n) for day in {*was, *now} for n in reach}
            moved |= {day + timedelta(n) for day in {*was, *now} if was.get(day) != now.get(day) for n in reach}
        asked = {rng.choice(DAYS)} if rng.random() < 0.3 else set()
        redo = {day for day in known if day in moved | asked or any((day, name) not in same for name in restated)}
        return redo, {call: self._filter(read, redo, checks_undated) for call, read in model.filters.items()}

    def _days_of(self, read, rows):
        """The rows that each day's fingerprint would be taken of."""
        binding, days = read.binding, defaultdict(Counter)
        for row in rows:
            start = row[binding.column]
            if not binding.until:
                days[day_of(start, SESSION_ZONE if binding.is_cast else PROJECT_ZONE)][tuple(row.values())] += 1
            elif start and (end := row[binding.until]):
                seen = tuple(value for name, value in row.items() if binding.reads_until or name != binding.until)
                for n in range((min(end, OPEN) - start).days):
                    days[start + timedelta(n)][seen] += 1
        return dict(days)

    def _filter(self, read, redo, checks_undated):
        binding = read.binding
        days = {day - timedelta(n) for day in redo for n in range(binding.before + 1)}
        if binding.until:
            first, last = min(days, default=date.max), max(days, default=date.min)
            return f"{binding.column} <= date '{last}' and date '{first}' < {binding.until}"
        column = self._columns_of(read.table)[binding.column]
        day = transpiled(day_in_sql(column, PROJECT_ZONE, is_cast=binding.is_cast), self.warehouse.dialect)
        day = f"{binding.column}::date" if column.type == "VARCHAR" else day  # the product's needs a helper function
        listed = ", ".join(["null", *(f"date '{each}'" for each in sorted(days))])
        return f"{day} in ({listed})" + f" or {day} is null" * checks_undated

    def _sql(self, model, filters):
        text = model.template.text
        for position, call in enumerate(model.template.calls):
            rows = f"select * from {call.input} where {filters.get(position, 'true')}"
            if not isinstance(call, Days):
                given = CallInput(tree("select * from $rows", rows=raw(f"({rows}) as given")))
                rows = transpiled(call.query(given), self.warehouse.dialect)
            text = text.replace(placeholder_of(position), rows)
        return text

    def _by_day(self, sql):
        """Leaves out the rows without a day, for which the gate would refuse the build."""
        names, rows = self.execute(sql)
        position, days = [name.lower() for name in names].index("dt"), defaultdict(Counter)
        for row in rows:
            if row[position] is not None:
                days[day_of(row[position])][row] += 1
        return dict(days)

    def _fill(self, filling):
        if filling != self._filling:
            self._filling, self.rows = filling, some_rows(random.Random(f"rows {filling}"))
            self.execute("; ".join(refill(table, rows) for table, rows in self.rows.items()))

    def _columns_of(self, table):
        if table.sql not in self._columns:
            try:
                self._columns[table.sql] = self.warehouse.columns(self.warehouse.raw_sql(table.sql))
            except QueryError:
                self._columns[table.sql] = None
        return self._columns[table.sql]
