"""What each day of a model was built from. It is kept in the warehouse, and written together with the rows."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Literal

from pydantic import TypeAdapter

from layergate.errors import UserError
from layergate.landing.feed import FileRecord
from layergate.partitions.decisions import Decisions, reopening
from layergate.project.nodes import Node, Relation
from layergate.warehouse.base import Warehouse
from layergate.warehouse.sql import all_of, among, any_of, literal, on_days, table

NO_ROWS = "0"
"""The checksum of a day that exists and is empty, such as one whose file never came."""
NO_DAY = ""
"""The checksum of a day that was looked for, and that neither the model nor its inputs have."""
UNDATED = date.min
"""Stands for the day of the rows that have none, where rows are counted."""
PARTITIONS, EXPIRED, DECISIONS = "partitions_v2", "expired_v1", "decisions_v1"


@dataclass(frozen=True)
class Basis:
    """What every day of a model is built from."""

    sql: str = ""
    tables: Mapping[str, str] = field(default_factory=dict)
    """The checksums of the tables that it reads whole, by name."""
    untraced: Mapping[str, str] = field(default_factory=dict)
    """The same checksums for the inputs of a model that computes its day, where any row may belong to any day."""


@dataclass(frozen=True)
class Partition:
    """One day of a model."""

    basis: Basis = Basis()
    inputs: Mapping[str, str] = field(default_factory=dict)
    """For each input table, the checksum of the rows that this day was built from."""
    oldest: Mapping[str, date] = field(default_factory=dict)
    """For each input table, the oldest day that this day used."""
    checksum: str = NO_ROWS
    """What models downstream know the day's rows by. It changes only when those do."""
    held: int = 0
    """How many of its rows are in quarantine."""
    refused: tuple[str, ...] = ()
    """In current rows and zippers, the rules whose failing changes were set aside."""
    files: Mapping[str, FileRecord] = field(default_factory=dict)
    is_dirty: bool = False
    """Whether the day must be rebuilt, because a build was interrupted while writing it or wrote only a sample."""
    is_adopted: bool = False
    """Whether version 0.2.0 built it, which recorded neither the SQL nor the tables that were read whole."""
    inputs_v1: str | None = None
    """The digest that 0.2.0 recorded in place of `inputs`, until the model's first build by a later version."""
    lacks_rows: bool = False
    """Whether it has lost rows that can come back only with its archived files."""
    restamped: str = ""
    """The checksum of its rows as it is taken today, where `checksum` was taken in an earlier way."""
    joined: Mapping[str, str] = field(default_factory=dict)
    """For each whole table that it looks up by a key, the checksum of the rows that it found."""
    due: Literal["rules", "erased"] | None = None
    """Why it is to be redone once it may be, where no fingerprint shows that."""

    def finds_the_same(self, joined: Mapping[str, str]) -> set[str]:
        """The tables in which it would find just what it found."""
        return {name for name, checksum in joined.items() if self.joined.get(name) == checksum}

    @property
    def contents(self) -> str:
        return self.restamped or self.checksum

    def holding(self, contents: str) -> "Partition":
        """The record once the day's rows have this checksum."""
        return self if contents == self.contents else replace(self, checksum=contents, restamped="")

    @property
    def has_rows(self) -> bool:
        return self.checksum not in (NO_ROWS, NO_DAY) or self.held > 0


@dataclass(frozen=True)
class RowCounts:
    """The table as its last build left it, to notice what anything else does to it."""

    column: str
    by_day: Mapping[date, int]
    """How many rows it has on each day of `column`."""
    types: str
    """A digest of all its columns."""


@dataclass(frozen=True)
class Summary:
    """What is recorded of a model as a whole."""

    kind: str
    basis: Basis | None = None
    """The basis of the last build that also searched for unrecorded days, or None if that search is still due."""
    undated: str = NO_ROWS
    """A checksum of the input rows that have no day."""
    rules: Mapping[str, str] = field(default_factory=dict)
    """The fingerprints of the rules that the published rows have passed, by id."""
    set_aside: str = ""
    """A digest of the rules that set rows aside."""
    lookups: str = ""
    """A digest of the tables that those rules read."""
    settings: str = ""
    """A digest of what dbt applies to the table besides rows, such as grants."""
    revision: str = ""
    """A random token that changes whenever the model's rows may have changed."""
    scans: Mapping[str, Any] = field(default_factory=dict)
    """The results of scanning its inputs, with each input's revision, so that the next build can skip the scan."""
    checksum_version: str = ""
    """How the checksums were taken: our encoding, and the engine's hash. It is empty for 0.4.0 and earlier."""
    rows: RowCounts | None = None
    complete_before: date | None = None
    """The first day that was unfinished in its last build."""
    falls_back: bool = False
    """Whether a key whose change was set aside has an earlier change of the same day. Up to 0.6.0 it had not."""
    has_feed: bool = False
    """Whether that day is a feed's watermark. If not, it is the day of the build."""


@dataclass(frozen=True)
class State:
    partitions: Mapping[date, Partition] = field(default_factory=dict)
    summary: Summary | None = None
    cutoff: date = date.min
    """The days before this one have expired."""
    has_table: bool = True
    decisions: Decisions = field(default_factory=Decisions)


PARTITION_JSON, _SUMMARY_JSON, _DECISIONS_JSON = TypeAdapter(Partition), TypeAdapter(Summary), TypeAdapter(Decisions)


def model_key(node: Node) -> str:
    return str(node.relation).lower()


class StateStore:
    """Reads and writes one model's partition state. The row that has no day holds the model's summary."""

    def __init__(self, warehouse: Warehouse, node: Node) -> None:
        self._warehouse, self._node = warehouse, node
        self._partitions, self._expired = (
            warehouse.own_table(node.relation.database, n) for n in (PARTITIONS, EXPIRED)
        )
        self._model = literal(model_key(node))

    def read(self) -> State:
        return read_states(self._warehouse, [self._node], {})[self._node.in_sql]

    def write(self, partitions: Mapping[date, Partition], summary: Summary, *, dropping: Collection[date] = ()) -> None:
        states = [PARTITION_JSON.dump_json(partition, exclude_defaults=True) for partition in partitions.values()]
        states.append(_SUMMARY_JSON.dump_json(summary, exclude_defaults=True))
        held = self._warehouse.register(day=[*map(str, partitions), ""], state=[state.decode() for state in states])
        rows = f"(select {self._model} as model, nullif(day, '')::date as day, state from {held})"
        replaced = any_of("day is null", on_days("day", {*partitions, *dropping}))
        self._warehouse.replace_rows(table(self._partitions), all_of(f"model = {self._model}", replaced), rows)

    def expire(self, before: date) -> None:
        row = f"(select {self._model} as model, {literal(before)} as before)"
        self._warehouse.replace_rows(table(self._expired), f"model = {self._model}", row)

    def decide(self, decisions: Decisions) -> None:
        relation = self._warehouse.own_table(self._node.relation.database, DECISIONS)
        held = self._warehouse.register(state=[_DECISIONS_JSON.dump_json(decisions, exclude_defaults=True).decode()])
        row = f"(select {self._model} as model, state from {held})"
        self._warehouse.replace_rows(table(relation), f"model = {self._model}", row)


def read_states(warehouse: Warehouse, nodes: Sequence[Node], existing: dict[Relation, bool]) -> dict[str, State]:
    """The records of these models, by their tables, in one statement for each database.

    `existing` says which of our tables exist, and gets those that had to be asked for.
    """
    rows = defaultdict(list)
    cells = {PARTITIONS: "day, state", EXPIRED: "before, null::varchar", DECISIONS: "null::date, state"}
    for database in {node.relation.database for node in nodes}:
        tables = {name: warehouse.own_table(database, name) for name in cells}
        for each in {*tables.values()} - existing.keys():
            existing.setdefault(each, warehouse.exists(each))
        own = among("model", (literal(model_key(node)) for node in nodes if node.relation.database == database))
        queries = [
            f"select model, {literal(name)}::varchar, {cells[name]} from {table(each)} where {own}"
            for name, each in tables.items()
            if existing[each]
        ]
        for model, *rest in warehouse.rows(" union all ".join(queries)) if queries else ():
            rows[database, model].append(rest)
    return {node.in_sql: _state(rows[node.relation.database, model_key(node)]) for node in nodes}


def _state(rows: Sequence[Sequence[Any]]) -> State:
    found = {day: state for name, day, state in rows if name == PARTITIONS}
    summary, decisions = found.pop(None, None), next((state for name, _, state in rows if name == DECISIONS), None)
    return State(
        {day: PARTITION_JSON.validate_json(found[day]) for day in sorted(found)},
        _SUMMARY_JSON.validate_json(summary) if summary else None,
        max((day for name, day, _ in rows if name == EXPIRED), default=date.min),
        decisions=_DECISIONS_JSON.validate_json(decisions) if decisions else Decisions(),
    )


def models_with_other_checksums(warehouse: Warehouse, database: str | None, version: str) -> set[str]:
    """The keys of the models whose summary has another `checksum_version`."""
    partitions = warehouse.own_table(database, PARTITIONS)
    other = f"day is null and strpos(state, {literal(version)}) = 0"
    found = (
        warehouse.rows(f"select model from {table(partitions)} where {other}") if warehouse.exists(partitions) else []
    )
    return {model for (model,) in found}


def delete_state(warehouse: Warehouse, database: str | None, nodes: Collection[Node]) -> None:
    """Deletes the partition state of tables that are about to be built without the layer macros."""
    partitions = warehouse.own_table(database, PARTITIONS)
    if nodes and warehouse.exists(partitions):
        recorded = {model for (model,) in warehouse.rows(f"select distinct model from {table(partitions)}")}
        if not (gone := [node for node in nodes if model_key(node) in recorded]):
            return
        states = read_states(warehouse, gone, {})
        for node in (node for node in gone if states[node.in_sql].decisions.closed_through):
            raise UserError(
                f"{node.name} has closed days, which it would lose without its layer macro. Put that back, or run: "
                f"{reopening(node.name, min(states[node.in_sql].partitions, default=date.today()))}"
            )
        warehouse.delete(table(partitions), among("model", (literal(model_key(node)) for node in gone)))
