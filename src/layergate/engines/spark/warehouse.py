"""Spark as a `Warehouse`. A Hive table cannot delete a row, so its partitions are written again."""

import json
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import dropwhile
from typing import Any

from sqlglot.dialects.spark import Spark as Syntax

from layergate.engines.generic.dialect import named_by
from layergate.engines.generic.second_level import SecondLevel, no_rows
from layergate.engines.spark.journal import Journal
from layergate.project.nodes import Relation
from layergate.warehouse.base import Function, QueryError
from layergate.warehouse.sql import all_of, among, any_of, literal, quote, quote_all, table

_SETTINGS = ("session.timeZone", "ansi.enabled", "caseSensitive", "timestampType", "mapKeyDedupPolicy")
_OVERWRITES = "set spark.sql.sources.partitionOverwriteMode = {}"
_IS_OLD = quote("layergate old")
_NOT_FOUND = ("[TABLE_OR_VIEW_NOT_FOUND]", "[SCHEMA_NOT_FOUND]")


class Missing(QueryError):
    pass


class Spark(SecondLevel):
    knows_python_regexes = True

    def _query_error(self, message: str) -> QueryError:
        """The Thrift server adds a plan and a stack trace."""
        first = message.split("Error running query: ")[-1].splitlines()[0]
        return (Missing if any(kind in message for kind in _NOT_FOUND) else QueryError)(first)

    def exists(self, relation: Relation) -> bool:
        """It also makes this session see the files that others have written since it last read the table."""
        with suppress(Missing), self._unredacted():
            self._send(f"refresh table {self.name_of(relation)}")
            return True
        return False

    def settings(self) -> Sequence[Any]:
        values = {name: value for name, value, *_ in self._send("set -v")}
        return [values.get(f"spark.sql.{name}") for name in _SETTINGS]

    def functions(self, names: Collection[str]) -> dict[str, Function]:
        """What a user's function reads is unknown, since it is Java or Python."""
        unknown = {name for name in names if name.upper() not in Syntax.Tokenizer.KEYWORDS}
        unknown -= {name for (name,) in self._send("show system functions")} if unknown else set()
        schemas = [name for (name,) in self._send("show schemas")] if unknown else []
        stored = set()
        for schema in schemas:
            with suppress(QueryError):  # one that this user cannot read, and so cannot call either
                stored |= {name.rpartition(".")[2] for (name,) in self._send(f"show user functions in `{schema}`")}
        return dict.fromkeys(stored.intersection(names), Function("", "", (), is_pure=False))

    def register(self, /, **columns: Any) -> str:
        """Every value becomes text. One JSON string is planned far faster than a list of values."""
        rows = json.dumps(
            [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)], default=str
        )
        shape = f"array<struct<{', '.join(f'{name}: string' for name in columns)}>>"
        return "(" + self.raw_sql(f"select inline(from_json({self.transpile(literal(rows))}, '{shape}'))") + ")"

    # Writes

    @property
    def _journal(self) -> Journal:
        self.forget_columns()
        return Journal(self._send, self._home.schema)

    def finish_writes(self, is_locked: Callable[[Relation], bool]) -> None:
        with suppress(Missing):
            self._journal.recover(is_locked)

    def create_table(self, relation: Relation, columns: str) -> None:
        """Each model has a partition of its own, so that threads can write at the same time."""
        if not self.exists(relation):
            self._create(relation, no_rows(columns), options=f"partitioned by ({columns.split()[0]})")

    def replace_table(self, relation: Relation, source: str) -> None:
        if self.exists(relation):
            return self.recreate(relation, source, "using parquet")
        return self._create(relation, f"select * from {source}")

    def recreate(self, relation: Relation, source: str, clauses: str, *, then: Sequence[str] = ()) -> None:
        """Makes a table anew, with the columns and rows of `source`, which may read it."""
        name, select = self.name_of(relation), self.transpile(f"select * from {source}")
        types = {self._adapter.quote(column): kind for column, kind, _ in self._send(f"describe query {select}")}
        creating = f"create table {name} ({', '.join(map(' '.join, types.items()))}) {clauses}"

        def statements(rows: str) -> list[str]:
            filling = f"insert overwrite {name} ({', '.join(types)}) select * from {rows}"
            return [f"drop table if exists {name}", creating, _OVERWRITES.format("static"), filling, *then]

        self.create_schema(self.own_table(None, ""))
        self._journal.write(relation, select, statements)

    def move(self, source: Relation, target: Relation) -> None:
        """Spark renames a table only within its schema."""
        if source.schema == target.schema:
            return self.run(self.raw_sql(f"alter table {self.name_of(source)} rename to {self.name_of(target)}"))
        parts = ", ".join(map(self._adapter.quote, self._partitions(source)))
        clauses = "using parquet" + (f" partitioned by ({parts})" if parts else "")
        return self.recreate(target, table(source), clauses, then=[f"drop table if exists {self.name_of(source)}"])

    def delete(self, target: str, condition: str) -> None:
        self.replace_rows(target, condition, f"(select * from {target} where false)")

    def replace_rows(self, target: str, condition: str, rows: str) -> None:
        """Overwrites the partitions that lose or gain a row. A table that has none counts as one."""
        relation = named_by(target)
        assert relation
        names, brought, parts = self.columns(target).names, self.columns(rows), self._partitions(relation)
        cells = ", ".join(quote(name) if name in brought else f"null as {quote(name)}" for name in names)
        values = ", ".join(["1", *(f"{quote(part)}::varchar" for part in parts)])
        touched = self.rows(f"select {values} from {target} where {condition} union select {values} from {rows}")
        if not touched:
            return
        staying = f"{_among(parts, touched)} and not coalesce({condition}, false)"
        contents = (
            f"(select *, true as {_IS_OLD} from {target} where {staying} union all select {cells}, false from {rows})"
        )
        grouping = ", ".join(str(position) for position in range(1, len(parts) + 2))
        kept = self.rows(f"select {values}, bool_or({_IS_OLD}) from {contents} group by {grouping}") if parts else []
        emptied = set(touched) - {row[:-1] for row in kept} if parts else set()

        def statements(source: str) -> list[str]:
            name = self.name_of(relation)
            dropping = [
                f"alter table {name} drop if exists {', '.join(self._partition(parts, each) for each in emptied)}"
            ]
            return [
                _OVERWRITES.format("dynamic"),
                f"insert overwrite {name} select * from {source}",
                *dropping * bool(emptied),
            ]

        select = self.transpile(f"select {quote_all(names)} from {contents}")
        # Partitions are swapped in only once they are written, and these hold nothing that a build cannot make again.
        if parts and (relation.schema == self._home.schema or not any(row[-1] for row in kept)):
            for statement in statements(f"({select})"):
                self._send(statement)
        else:
            self._journal.write(relation, select, statements)

    def _partitions(self, relation: Relation) -> list[str]:
        listed = (name for name, *_ in self._send(f"describe table {self.name_of(relation)}"))
        return list(dropwhile(lambda name: name != "# Partition Information", listed))[2:]

    def _partition(self, parts: Sequence[str], found: Sequence[str | None]) -> str:
        pairs = zip(map(self._adapter.quote, parts), map(literal, found[1:]), strict=True)
        return f"partition ({', '.join(f'{part} = {self.transpile(value)}' for part, value in pairs)})"


def _among(parts: Sequence[str], touched: Sequence[Sequence[str | None]]) -> str:
    """The condition for a row to be in one of these partitions. Each has a 1 before its values."""
    texts = [f"{quote(part)}::varchar" for part in parts]
    if len(parts) == 1 and all(value is not None for _, value in touched):
        return among(texts[0], (literal(value) for _, value in touched))
    each = (zip(texts, map(literal, values), strict=True) for _, *values in touched)
    return f"({any_of(*(all_of(*map(' is not distinct from '.join, pairs)) for pairs in each))})"
