"""What dbt's adapter alone can tell and do, which is all that the first level needs."""

import copy
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from datetime import date
from typing import Any, NoReturn

from dbt_common.exceptions import DbtRuntimeError

from layergate.dbt.levels import lacks
from layergate.dbt.redaction import redacting
from layergate.dbt.stages.aside import Materializer
from layergate.engines.generic.autocommit import Autocommit, Home
from layergate.engines.generic.capabilities import Capabilities, Rows
from layergate.engines.generic.dialect import AdapterDialect, named_by
from layergate.errors import UserError
from layergate.project.nodes import Relation
from layergate.text import without_secrets
from layergate.warehouse.base import QueryError
from layergate.warehouse.columns import Column, Columns, Kind
from layergate.warehouse.sql import quote

_LISTING = threading.Lock()  # some engines fail to list a schema while a table leaves it


class OnAdapter(Autocommit):
    dialect: AdapterDialect

    def __init__(self, adapter: Any, known: Capabilities, dialect: AdapterDialect, home: Home, manifest: Any) -> None:
        super().__init__(home)
        self.name, self.known, self.dialect = adapter.type(), known, dialect
        self._adapter, self._manifest = adapter, manifest

    # Statements

    def rows(self, sql: str) -> Rows:
        return list(map(tuple, self._fetched(sql).rows))

    def run(self, sql: str) -> None:
        self.forget_columns()
        with self._committed():
            self._adapter.execute(self.transpile(sql))

    def value(self, sql: str) -> Any:
        """Some drivers give a date as text."""
        found = super().value(sql)
        with suppress(ValueError):
            return date.fromisoformat(found) if isinstance(found, str) else found
        return found

    def count_by(self, day: str | None, source: str) -> dict[date | None, int]:
        if not day:
            return {None: rows} if (rows := int(self.value(f"select count(*) from {source}"))) else {}
        found = self.rows(f"select {day}, count(*) from {source} group by {1 if self.known.dialect else day}")
        days = {value and date.fromisoformat(str(value)[:10]): int(rows) for value, rows in found}
        return dict(sorted(days.items(), key=lambda pair: pair[0] or date.max))

    def _fetched(self, sql: str) -> Any:
        with self._as_query_errors():
            return self._adapter.execute(self.transpile(sql), auto_begin=True, fetch=True)[1]

    @contextmanager
    def _as_query_errors(self) -> Iterator[None]:
        try:
            yield
        except DbtRuntimeError as error:
            raise self._query_error(str(error.msg).strip()) from None

    def _unredacted(self) -> AbstractContextManager[None]:
        """For asking the catalog. Its errors quote no row, and their words tell that a table is missing."""
        return redacting(self._adapter, lambda message: True)

    def _query_error(self, message: str) -> QueryError:
        return QueryError(message)

    @contextmanager
    def _committed(self) -> Iterator[None]:
        """On an adapter that has transactions, a write waits for a commit."""
        connections = self._adapter.connections
        with self._as_query_errors():
            if not connections.get_thread_connection().transaction_open:
                connections.begin()
            yield
            if connections.get_thread_connection().transaction_open:
                connections.commit()

    # The catalog

    def _describe(self, source: str) -> Columns:
        """The types keep the engine's own names, in lower case. Those of a query are unknown."""
        if relation := named_by(source):
            found = [(name, kind.lower()) for name, kind in self._listed(relation)]
        else:
            found = [(name, "unknown") for name in self._fetched(f"select * from {source} limit 1").column_names]
        if not found:
            raise QueryError("The table has no columns, or is not there.")
        return Columns(Column(name, "DATE" if kind == "date" else kind) for name, kind in found)

    def _listed(self, relation: Relation) -> list[tuple[str, str]]:
        nodes = self._manifest.sources.values() if self._manifest else ()
        sources = (n for n in nodes if Relation(n.database or None, n.schema, n.identifier) == relation)
        source = next(sources, None)
        own = (
            self._adapter.Relation.create_from(self._adapter.config, source)
            if source
            else self.dialect.relation(relation)
        )
        with self._as_query_errors(), self._unredacted():
            return [(column.name, column.data_type) for column in self._adapter.get_columns_in_relation(own)]

    def exists(self, relation: Relation) -> bool:
        return bool(self._listed(relation))

    def partition(self, columns: Columns, declared: str | None) -> Column | None:
        """Only a date is a day without SQL of our own."""
        column = columns.get(declared or "dt")
        return column if column and column.kind is Kind.DATE else None

    def name_of(self, relation: Relation) -> str:
        return self.dialect.relation(relation).render()

    def text(self, column: Column, of: str = "") -> str:
        """It is only shown, so Python can make the text."""
        return quote(column.name)

    def _create_schema(self, schema: Relation) -> None:
        own = self.dialect.relation(schema)
        try:
            self._adapter.create_schema(own)
        except DbtRuntimeError as error:
            with suppress(DbtRuntimeError):  # a role may use a schema that it could not create
                names = self._adapter.list_schemas(str(own.include(schema=False)) if own.database else None)
                if str(schema.schema).lower() in map(str.lower, names):
                    return
            raise UserError(
                f"Cannot create the schema {own}, in which rows wait for their tests. Create it, and let only this "
                f"target's user read and write it. Nothing was built. {without_secrets(str(error.msg).strip())}"
            ) from None

    # Scratch tables

    def announce(self, relation: Relation, adapter: Any) -> None:
        """With all that the adapter records of a table, such as its format."""
        with _LISTING:
            listed = self._adapter.list_relations_without_caching(self.dialect.relation(replace(relation, name="")))
        adapter.cache_added(next(each for each in listed if each.identifier.lower() == relation.name))

    def drop_leftover_scratch_tables(self, home: Relation, interrupted: Sequence[str]) -> None:
        with suppress(DbtRuntimeError, QueryError):  # as when another process drops one first
            for found in self._adapter.list_relations_without_caching(self.dialect.relation(home)):
                if self._home.names.is_left_over(found.identifier, interrupted):
                    self._drop(found)
        self._adapter.cache.add_schema(home.database, home.schema)  # or dbt would list it while threads drop its tables

    def drop(self, relation: Relation) -> None:
        self._drop(self.dialect.relation(relation, "table"))

    def drop_view(self, relation: Relation) -> None:
        """Any other than a scratch view is a test's, which `copy_out` replaces."""
        if relation.schema == self._home.schema:
            self._drop(self.dialect.relation(relation, "view"))

    def _drop(self, relation: Any) -> None:
        with _LISTING, self._committed():
            self._adapter.drop_relation(relation)

    def copy_out(self, source: str, destination: Relation) -> None:
        """Stores the failures of a test as dbt does."""
        tests = (node for node in self._manifest.nodes.values() if node.resource_type == "test")
        test = next((t for t in tests if Relation(t.database, t.schema, t.alias) == destination), None)
        if not test:
            return super().copy_out(source, destination)
        (test := copy.deepcopy(test)).config.store_failures_as = "table"
        materializer = Materializer(self._adapter.config, self._manifest)
        with self._as_query_errors():
            return materializer.run("test", materializer.context(test, self.transpile(f"select * from {source}")))


class FirstLevel(OnAdapter):
    """Whatever needs SQL of our own is refused."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UserError(lacks("do this"))

    type_name = row_hash = register = remove = replace_rows = _create = _travelling = _refuse
