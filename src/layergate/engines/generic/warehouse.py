"""What dbt's adapter alone can tell and do. Whatever needs SQL of our own is refused."""

import copy
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import date
from typing import Any, NoReturn, Self

from dbt_common.exceptions import DbtRuntimeError
from sqlglot import exp

from layergate.dbt.levels import lacks
from layergate.dbt.stages.aside import Materializer
from layergate.engines.generic.dialect import AdapterDialect, named_by
from layergate.errors import UserError
from layergate.project.nodes import Relation
from layergate.text import without_secrets
from layergate.warehouse.base import QueryError, Warehouse
from layergate.warehouse.columns import Column, Columns
from layergate.warehouse.scratch_names import ScratchNames
from layergate.warehouse.sql import quote, table

_DATES = ("date", "date32", "nullable(date)", "nullable(date32)")
_DEFINITIONS = {
    "clickhouse": "select splitByString(' SETTINGS ', engine_full)[1] from system.tables "
    "where database = {} and name = {}"
}
"""Where a table's own definition can change the rows that it is given, the query for that."""
_LISTING = threading.Lock()  # some engines fail to list a schema while a table leaves it


class OnAdapter(Warehouse):
    name = "dbt's adapter"
    is_distributed = True

    def __init__(self, adapter: Any, dialect: AdapterDialect, names: ScratchNames, manifest: Any) -> None:
        super().__init__()
        self._adapter, self._names, self._manifest = adapter, names, manifest
        self.dialect = self._dialect = dialect  # type: ignore[misc]
        self._staged: dict[str, Any] = {}
        """dbt's relation for each scratch table that is yet to be dropped."""
        self._columns: dict[str, Columns] = {}

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return list(map(tuple, self._fetched(sql).rows))

    def value(self, sql: str) -> Any:
        """Some drivers give a date as text."""
        found = super().value(sql)
        with suppress(ValueError):
            return date.fromisoformat(found) if isinstance(found, str) else found
        return found

    def count_by(self, day: str | None, source: str) -> dict[date | None, int]:
        if not day:
            return {None: rows} if (rows := int(self.value(f"select count(*) from {source}"))) else {}
        found = self.rows(f"select {day}, count(*) from {source} group by {day}")
        days = {value and date.fromisoformat(str(value)[:10]): int(rows) for value, rows in found}
        return dict(sorted(days.items(), key=lambda pair: pair[0] or date.max))

    def columns(self, source: str) -> Columns:
        """The types keep the engine's own names, in lower case. Those of a query are unknown."""
        if source not in self._columns:
            if relation := self._relation(source):
                with _as_query_errors():
                    found = [(c.name, c.data_type.lower()) for c in self._adapter.get_columns_in_relation(relation)]
            else:
                found = [(name, "unknown") for name in self._fetched(f"select * from {source} limit 1").column_names]
            if not found:
                raise QueryError("The table has no columns, or is not there.")
            self._columns[source] = Columns(Column(name, "DATE" if kind in _DATES else kind) for name, kind in found)
        return self._columns[source]

    def exists(self, relation: Relation) -> bool:
        return self._adapter.get_relation(relation.database, relation.schema, relation.name) is not None

    def definition(self, relation: Relation) -> str | None:
        query = _DEFINITIONS.get(self._adapter.type())
        names = (exp.Literal.string(part).sql(self._dialect.name) for part in (relation.schema, relation.name))
        return self.value(self.raw_sql(query.format(*names))) if query else None

    def text(self, column: Column, of: str = "") -> str:
        """It is only shown, so Python can make the text."""
        return quote(column.name)

    def for_tests(self, source: str) -> Relation | str:
        found = named_by(source)
        return found or f"{self.transpile(source)} tested_rows"

    def own_table(self, database: str | None, name: str) -> Relation:
        return Relation(database, f"{self._adapter.config.credentials.schema}__layergate", name)

    def create_schema(self, relation: Relation) -> None:
        schema = self._dialect.relation(replace(relation, name=""))
        try:
            self._adapter.create_schema(schema)
        except DbtRuntimeError as error:
            with suppress(DbtRuntimeError):  # a role may use a schema that it could not create
                names = self._adapter.list_schemas(str(schema.include(schema=False)) if schema.database else None)
                if str(relation.schema).lower() in map(str.lower, names):
                    return
            raise UserError(
                f"Cannot create the schema {schema}, in which rows wait for their tests. Create it, and let only this "
                f"target's user read and write it. Nothing was built. {without_secrets(str(error.msg).strip())}"
            ) from None

    def scratch_table(self, database: str | None, kind: str = "table") -> Relation:
        """Returns a new name. The table or view is dropped when the enclosing `scratch` block ends."""
        relation = self.own_table(database, self._names.new())
        self._staged[table(relation)] = self._dialect.relation(relation, kind)
        return relation

    def announce(self, relation: Relation) -> None:
        """Puts a new scratch table in dbt's cache, with all that the adapter records of a table."""
        with _LISTING:
            listed = self._adapter.list_relations_without_caching(self._dialect.relation(replace(relation, name="")))
        self._adapter.cache_added(next(each for each in listed if each.identifier.lower() == relation.name))

    @contextmanager
    def scratch(self) -> Iterator[None]:
        earlier = set(self._staged)
        try:
            yield
        finally:
            for source in self._staged.keys() - earlier:
                with suppress(QueryError):  # a later build drops it
                    self._drop(self._staged.pop(source))

    def drop_leftover_scratch_tables(self, home: Relation, interrupted: Sequence[str]) -> None:
        with suppress(DbtRuntimeError, QueryError):  # as when another process drops one first
            for found in self._adapter.list_relations_without_caching(self._dialect.relation(home)):
                if self._names.is_left_over(found.identifier, interrupted):
                    self._drop(found)
        self._adapter.cache.add_schema(home.database, home.schema)  # or dbt would list it while threads drop its tables

    def drop(self, relation: Relation) -> None:
        self._drop(self._dialect.relation(relation, "table"))

    def drop_view(self, relation: Relation) -> None:
        """`copy_out` replaces a view too."""

    def copy_out(self, source: str, destination: Relation) -> None:
        """Stores the failures of a test, as dbt does."""
        tests = (node for node in self._manifest.nodes.values() if node.resource_type == "test")
        test = copy.deepcopy(next(t for t in tests if Relation(t.database, t.schema, t.alias) == destination))
        test.config.store_failures_as = "table"
        materializer = Materializer(self._adapter.config, self._manifest)
        with _as_query_errors():
            materializer.run("test", materializer.context(test, self.transpile(f"select * from {source}")))

    def new_connection(self) -> AbstractContextManager[Self]:
        return nullcontext(self)

    def _relation(self, source: str) -> Any:
        """dbt's relation for a node's name in the engine's SQL, or for a table in ours."""
        nodes = [*self._manifest.sources.values(), *self._manifest.nodes.values()] if self._manifest else []
        for node in (node for node in nodes if node.relation_name == source):
            return self._adapter.Relation.create_from(self._adapter.config, node)
        return (named := named_by(source)) and self._dialect.relation(named)

    def _fetched(self, sql: str) -> Any:
        with _as_query_errors():
            return self._adapter.execute(self.transpile(sql), auto_begin=True, fetch=True)[1]

    def _drop(self, relation: Any) -> None:
        """On some adapters, a drop waits for a commit."""
        connections = self._adapter.connections
        with _as_query_errors(), _LISTING:
            if not connections.get_thread_connection().transaction_open:
                connections.begin()
            self._adapter.drop_relation(relation)
            connections.commit()

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UserError(lacks("do this"))

    type_name = row_hash = create_temp_table = view_of = sample = register = numbered = remove = _refuse
    replace_rows = unless_blocked = download = transaction = _refuse


@contextmanager
def _as_query_errors() -> Iterator[None]:
    try:
        yield
    except DbtRuntimeError as error:
        raise QueryError(str(error.msg).strip()) from None
