"""What follows from having no transactions. A scratch table is a real one in our own schema, and other writes wait."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

from sqlglot import exp

from layergate.engines.generic.capabilities import Capabilities
from layergate.project.nodes import Relation
from layergate.warehouse.base import ROW, ForRules, QueryError, Warehouse
from layergate.warehouse.columns import Column, Columns
from layergate.warehouse.scratch_names import ScratchNames
from layergate.warehouse.sql import quote, table

VIEW = "_view"
"""How the name of a scratch view ends."""


@dataclass(frozen=True)
class Home:
    """Our own schema, as all of a command's connections share it."""

    database: str | None
    schema: str
    names: ScratchNames = field(default_factory=ScratchNames)
    created: set[Relation] = field(default_factory=set)
    """The schemas that are known to exist."""


class Autocommit(Warehouse):
    is_distributed = True
    known = Capabilities()

    def __init__(self, home: Home) -> None:
        super().__init__()
        self._home = home
        self._staged: dict[str, Relation] = {}
        self._columns: dict[str, Columns] = {}
        self._alike: dict[str, str] = {}
        self._waiting: list[Callable[[], None]] = []

    @abstractmethod
    def _describe(self, source: str) -> Columns: ...

    @abstractmethod
    def _create_schema(self, schema: Relation) -> None: ...

    @abstractmethod
    def _create(self, relation: Relation, select: str) -> None: ...

    @abstractmethod
    def _travelling(self, columns: Columns, source: str) -> Iterable[Sequence[Sequence[str | None]]]:
        """Yields the rows in batches, each value as text that loses nothing."""

    def columns(self, source: str) -> Columns:
        source = self._alike.get(source, source)
        if source not in self._columns:
            self._columns[source] = self._describe(source)
        return self._columns[source]

    def describe_as(self, query: str, source: str) -> None:
        """Says that a query has the columns of a table, which spares asking."""
        self._alike[query] = source

    def forget_columns(self, *sources: str) -> None:
        """Call it when tables may have changed. Of the scratch tables, it forgets only those that are named."""
        self._columns = {s: known for s, known in self._columns.items() if s in self._staged and s not in sources}

    def own_table(self, database: str | None, name: str) -> Relation:
        return Relation(database, self._home.schema, name)

    def create_schema(self, relation: Relation) -> None:
        if (schema := replace(relation, name="")) not in self._home.created:
            self._create_schema(schema)
            self._home.created.add(schema)

    def scratch_table(self, database: str | None = None, kind: str = "table") -> Relation:
        """Returns a new name. The table or view is dropped when the enclosing `scratch` block ends."""
        relation = self.own_table(database or self._home.database, self._home.names.new() + VIEW * (kind == "view"))
        self.create_schema(relation)
        self._staged[table(relation)] = relation
        self._scratch.append(table(relation))
        return relation

    def _drop_scratch(self, entry: str) -> None:
        relation = self._staged.pop(entry)
        (self.drop_view if relation.name.endswith(VIEW) else self.drop)(relation)

    def create_temp_table(self, select: str) -> str:
        self._create(relation := self.scratch_table(), select)
        return table(relation)

    def view_of(self, source: str) -> Relation:
        """Some catalogs have no views."""
        if source in self._staged:
            return self._staged[source]
        view, select = self.scratch_table(kind="view"), f"select * from {source}"
        try:
            self.run(self.raw_sql(f"create view {self.name_of(view)} as {self.transpile(select)}"))
        except QueryError:
            return self._staged[self.create_temp_table(select)]
        return view

    def name_of(self, relation: Relation) -> str:
        """In the engine's own SQL."""
        return table(relation)

    def clone(self, relation: Relation, copy: Relation) -> bool:
        """Whether the warehouse could copy the table without its rows. It refuses some kinds of table."""
        with suppress(QueryError):
            if statement := self.known.clone:
                self.run(self.raw_sql(statement.format(copy=self.name_of(copy), table=self.name_of(relation))))
                return True
        return False

    def definition(self, relation: Relation) -> str | None:
        names = (exp.Literal.string(part).sql(self.dialect.name) for part in (relation.schema, relation.name))
        return self.value(self.raw_sql(query.format(*names))) if (query := self.known.definition) else None

    def announce(self, relation: Relation, adapter: Any) -> None:
        """Puts a new scratch table in dbt's cache."""
        adapter.cache_added(adapter.Relation.create(relation.database, relation.schema, relation.name, "table"))

    def cache(self, select: str) -> str:
        return f"({select})"  # nothing is written before the result is taken

    def numbered(self, source: str) -> str:
        return self.create_temp_table(f"select *, uuid()::varchar as {ROW} from {source}")

    def copy_out(self, source: str, destination: Relation) -> None:
        self.create_schema(destination)
        self.replace_table(destination, source)

    def download(self, source: str, embedded: ForRules) -> str:
        columns = self.columns(source)
        kinds = [Column(each.name, embedded.type_name(each.type) or "VARCHAR") for each in columns]
        copy = embedded.create_temp_table(
            f"select {', '.join(f'null::{c.type} as {quote(c.name)}' for c in kinds)} where false"
        )
        typed = ", ".join(_from_text(f"c{i}::varchar", column) for i, column in enumerate(kinds))
        for rows in filter(None, self._travelling(columns, source)):
            with embedded.scratch():
                cells: dict[str, Any] = {f"c{i}": cells for i, cells in enumerate(zip(*rows, strict=True))}
                embedded.run(f"insert into {copy} select {typed} from {embedded.register(**cells)}")
        return copy

    def unless_blocked(self, write: Callable[[], None]) -> None:
        self._waiting.append(write)

    def after_audit_passed(self) -> None:
        """Runs the writes that were waiting for the audits to pass."""
        while self._waiting:
            self._waiting.pop(0)()

    def set_up(self, header: str) -> None:
        """Skips the header, because no rollback could undo it."""

    def free_columns(self, relation: Relation, wanted: Columns) -> None:
        """A change of columns is written together with the rows, after the audit."""

    def transaction(self, *, commit: bool = True) -> AbstractContextManager[None]:
        """Callers order their writes such that stopping after any of them is safe."""
        return self.scratch()

    def new_connection(self) -> AbstractContextManager[Self]:
        return nullcontext(self)


def _from_text(text: str, column: Column) -> str:
    return f"from_hex({text})" if column.type == "BLOB" else f"{text}{'::json' * column.is_nested}::{column.type}"
