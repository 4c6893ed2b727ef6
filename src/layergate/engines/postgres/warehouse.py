"""PostgreSQL as a `Warehouse`. In a build it works on the model's own connection, inside the model's transaction."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import Any, Self
from uuid import uuid4

from layergate.engines.postgres import repeats, transfer
from layergate.engines.postgres.connection import Connection
from layergate.engines.postgres.dialect import CREATE_TRY_CAST, POSTGRES, TRY_CAST
from layergate.engines.postgres.encoding import encoded_row
from layergate.engines.postgres.types import enum_type, our_type
from layergate.ledger.postgresql import one_at_a_time
from layergate.project.nodes import Relation
from layergate.warehouse.base import ENCODING, ROW, ForRules, Function, Warehouse
from layergate.warehouse.columns import Column, Columns, Kind
from layergate.warehouse.duck import embedded_beside
from layergate.warehouse.sql import among, literal, quote, quote_all, table

_TABLES = "pg_class as c join pg_namespace as n on n.oid = relnamespace"
_FUNCTIONS = """
select
    lower(proname),
    string_agg(md5(prosrc || coalesce(prosqlbody::text, '')), ',' order by oid),
    string_agg(signature, ',' order by signature),
    array_agg(coalesce(pg_get_function_sqlbody(oid), prosrc)) || array_agg(pg_get_function_arguments(oid))
        || array_agg(steps),
    bool_and(provolatile = 'i')
from pg_proc as p
left join pg_aggregate on aggfnoid = p.oid,
lateral concat_ws('() ', aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn, aggminvtransfn, '') as steps,
lateral concat_ws(
    ' ', pg_get_function_arguments(oid), pg_get_function_result(oid), proisstrict, proconfig, steps, agginitval
) as signature
where {names} and pronamespace <> 'pg_catalog'::regnamespace
    and not exists (select 1 from pg_depend where objid = p.oid and deptype = 'e')
group by 1
"""
"""Finds user-defined functions and aggregates, leaving out those that belong to an extension."""
_SETTINGS = (
    *("TimeZone", "DateStyle", "IntervalStyle", "extra_float_digits", "bytea_output", "lc_monetary", "lc_numeric"),
    *("lc_time", "default_text_search_config", "search_path", "transform_null_equals", "timezone_abbreviations"),
)
_COLLATION = """(
select concat_ws(' ', datcollate, datctype, to_jsonb(d) ->> 'daticulocale', to_jsonb(d) ->> 'datlocale')
from pg_database as d where datname = current_database()
)"""
_TYPES = """
select t.oid, format_type(t.oid, null), t.typtype = 'e', 0 in (t.typsend::oid, member.typsend::oid)
from pg_type as t left join pg_type as member on member.oid = t.typelem where t.oid in ({})
"""
_EXACT_TYPES = """
select source, attname, format_type(atttypid, atttypmod) from unnest(array[{}]) as source
join pg_attribute on attrelid = source::regclass and attnum > 0 and not attisdropped order by attnum
"""
_PLACE = "(tableoid::text || ctid::text)"
"""Where a row is stored. Each partition of a table numbers its own rows."""
_SIZE = re.compile(r"^(character varying|time|timestamp)\(\d+\)")


@dataclass(frozen=True)
class Types:
    """What a command has found out about a database's types."""

    names: dict[int, str] = field(default_factory=dict)
    text_only: set[str] = field(default_factory=set)
    """Those that have no binary form."""


class Postgres(Warehouse):
    name = "PostgreSQL"
    dialect = POSTGRES
    folds_names = True
    stores_nul = False

    def __init__(
        self,
        connection: Any,
        own_schema: str = "",
        connect: Callable[[], Any] | None = None,
        types: Types | None = None,
    ) -> None:
        """`connect` opens another connection like this one."""
        super().__init__()
        self.server, self._own_schema, self._connect = Connection(connection), own_schema, connect
        self._types = types or Types()
        self._columns: dict[str, Columns] = {}
        self._exact_types: dict[str, dict[str, str]] = {}
        self.has_temporary_objects = False
        self._waiting: list[Callable[[], None]] = []
        self._pins: list[ExitStack] = [ExitStack()]

    # Statements and transactions

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self.scratch():
            return self.server.execute(self.native(sql))

    def run(self, sql: str) -> None:
        self.forget_columns()
        super().run(sql)

    def native(self, sql: str) -> str:
        """Transpiles one of our statements, and first creates the `try_cast` helper function if it needs that."""
        sql = POSTGRES.assembled(POSTGRES.transpile(sql))
        if TRY_CAST in sql:
            self._pin()
            self.server.execute(CREATE_TRY_CAST)
        return sql

    @contextmanager
    def transaction(self, *, commit: bool = True) -> Iterator[None]:
        self.server.begin()
        try:
            yield
            self.forget_columns()
            self.server.end("commit" if commit else "rollback")
        finally:
            self.server.end("rollback")

    def set_up(self, header: str) -> None:
        self.server.execute(f"{header}\n;select 1", as_user=True)

    @contextmanager
    def new_connection(self) -> Iterator[Self]:
        """The new connection waits only a second for a lock, because this connection may be the one that holds it."""
        with self._second_connection() as other:
            other.server.settings["lock_timeout"] = "1s"
            yield other

    @contextmanager
    def _second_connection(self) -> Iterator[Self]:
        assert self._connect
        with closing(self._connect()) as connection:
            yield type(self)(connection, self._own_schema, self._connect, self._types)

    def unless_blocked(self, write: Callable[[], None]) -> None:
        self._waiting.append(write)  # The write can take a lock that readers would wait for.

    def after_audit_passed(self) -> None:
        """Runs the writes that waited for the audit, and drops our views, which would keep a column from changing."""
        while self._waiting:
            self._waiting.pop(0)()
        for drop in [each for each in self._scratch if each.startswith("drop view")]:
            self._scratch.remove(drop)
            self.run(drop)

    # The catalog

    def forget_columns(self) -> None:
        """Call it whenever a table's columns may have changed."""
        self._columns, self._exact_types = {}, {}

    def columns(self, source: str) -> Columns:
        with self.scratch():
            query = self.native(f"select * from {source} limit 0")
            if query not in self._columns:
                self._columns[query] = self._named(self.server.describe(query))
        return self._columns[query]

    def _named(self, found: Sequence[Any]) -> Columns:
        if unknown := ", ".join(str(column.type_code) for column in found if column.type_code not in self._types.names):
            for oid, name, is_enum, is_text_only in self.server.execute(_TYPES.format(unknown)):
                self._types.text_only.update([name] if is_text_only else ())
                self._types.names[oid] = enum_type(name) if is_enum else name
        return Columns(Column(c.name, our_type(self._types.names[c.type_code], c.precision, c.scale)) for c in found)

    def exact_types(self, *sources: str) -> list[dict[str, str]]:
        """For each stored table, the type of each column as `create table` would declare it."""
        if unknown := [source for source in sources if source not in self._exact_types]:
            found = self.server.execute(_EXACT_TYPES.format(", ".join(map(literal, unknown))))
            self._exact_types |= {each: {name: kind for of, name, kind in found if of == each} for each in unknown}
        return [dict(self._exact_types[source]) for source in sources]

    def functions(self, names: Collection[str]) -> dict[str, Function]:
        """Only an immutable function promises to read no table."""
        found = self.server.execute(_FUNCTIONS.format(names=among("lower(proname)", map(literal, names))))
        return {name: Function(*rest) for name, *rest in found}

    def settings(self) -> Sequence[Any]:
        values = ", ".join(f"current_setting({literal(name)})" for name in _SETTINGS)
        return self.server.execute(f"select {values}, {_COLLATION}", as_user=True)[0]

    def is_replicated(self, source: str) -> bool:
        """Whether the table is in a publication, in which case a delete needs a replica identity."""
        own = f"(schemaname, tablename) = (nspname, relname) and c.oid = {literal(source)}::regclass"
        return bool(self.server.execute(f"select 1 from pg_publication_tables, {_TABLES} where {own} limit 1"))

    def exists(self, relation: Relation) -> bool:
        schema = f"(select oid from pg_namespace where nspname = {literal(relation.schema)})"
        found = f"select 1 from pg_class where relname = {literal(relation.name)} and relnamespace = {schema}"
        return bool(self.server.execute(found))

    def type_name(self, spelling: str) -> str | None:
        with embedded_beside(self) as embedded:
            return (
                our_type(spelling.lower()) if spelling.lower() in ("jsonb", "citext") else embedded.type_name(spelling)
            )

    def move(self, source: Relation, target: Relation) -> None:
        self.forget_columns()
        if source.name != target.name:
            self.server.execute(f"alter table {table(source)} rename to {quote(target.name)}")
        if source.schema != target.schema:
            renamed = Relation(source.database, source.schema, target.name)
            self.server.execute(f"alter table {table(renamed)} set schema {quote(str(target.schema))}")

    def own_table(self, database: str | None, name: str) -> Relation:
        return Relation(database, self._own_schema, name)

    def create_schema(self, relation: Relation) -> None:
        """Creates it on another connection, so that no thread waits for this transaction.

        It checks first whether the schema exists, so that using an existing one needs no CREATE privilege.
        """
        if not self.server.execute(f"select 1 from pg_namespace where nspname = {literal(relation.schema)}"):
            with self._second_connection() as other:
                name = str(relation.schema)
                other.server.execute(f"{one_at_a_time(name)}; create schema if not exists {quote(name)}")

    # Values

    def as_judged(self, column: Column) -> str:
        """Text compares by code point, whatever its collation. A `numeric` can be NaN too."""
        if column.kind is Kind.TEXT:
            return f'({self.text(column)} collate "C")'
        if column.kind is Kind.DECIMAL:
            return self.raw_sql(f"nullif({quote(column.name)}, 'NaN')")
        return super().as_judged(column)

    def encoded(self, column: Column) -> str:
        return self.raw_sql(encoded_row([column], self._types.text_only))

    def row_hash(self, columns: Columns, encoding: int = ENCODING) -> str:
        text = (
            f"row({quote_all(columns.names)})::text" if encoding == 1 else encoded_row(columns, self._types.text_only)
        )
        return self.raw_sql(f"hashtextextended({text}, 0)::numeric")

    def maybe_repeated(self, source: str, where: str, keys: Sequence[str]) -> str:
        return repeats.maybe_repeated(self.server, self.native, source, where, keys)

    # Scratch tables

    @contextmanager
    def scratch(self) -> Iterator[None]:
        with ExitStack() as pin:
            self._pins.append(pin)
            try:
                with super().scratch():
                    yield
            finally:
                self._pins.pop()

    def _pin(self) -> None:
        """A temporary object ends with its transaction. Outside one, that lasts for the innermost `scratch` block."""
        self.has_temporary_objects = True
        if self.server.is_idle:
            self._pins[-1].enter_context(self.server.pinned())

    def create_temp_table(self, select: str) -> str:
        name = self.scratch_table()
        self.server.execute(f"create temp table {name} on commit drop as {self.native(select)}; analyze {name}")
        return name

    def scratch_table(self) -> str:
        self._pin()
        name = quote(f"layergate_{uuid4().hex}")
        self._scratch.append(f"drop table if exists {name}")
        return name

    def view_of(self, source: str) -> Relation:
        self._pin()
        name = f"layergate_{uuid4().hex}"
        creating = f"create temp view {name} as {self.native(f'select * from {source}')}"
        [(database, schema)] = self.server.execute(
            f"{creating}; select current_database(), pg_my_temp_schema()::regnamespace::text"
        )
        self._scratch.append(f"drop view if exists {name}")
        return Relation(database, schema, name)

    def sample(self, source: str, rows: int) -> str:
        return self.create_temp_table(f"select * from {source} order by random() limit {rows}")

    def register(self, /, **columns: Any) -> str:
        """Every value becomes text."""
        rows = json.dumps(list(zip(*columns.values(), strict=True)), default=str)
        selected = ", ".join(f"cells ->> {i} as {quote(name)}" for i, name in enumerate(columns))
        return "(" + self.raw_sql(f"select {selected} from json_array_elements({literal(rows)}) as held (cells)") + ")"

    def numbered(self, source: str) -> str:
        return self.create_temp_table(f"select *, {self.raw_sql(_PLACE)} as {ROW} from {source}")

    def remove(self, source: str, copy: str, numbers: str) -> None:
        self.run(f"delete from {source} where {self.raw_sql(_PLACE)} in ({numbers})")

    # Writes

    def replace_rows(self, target: str, condition: str, rows: str) -> None:
        insert = f"insert into {target} ({quote_all(self.columns(rows).names)}) select * from {rows}"
        self.server.execute(
            f"with gone as ({self.native(f'delete from {target} where {condition}')}) {self.native(insert)}"
        )

    def create_table(self, relation: Relation, columns: str) -> None:
        super().create_table(relation, columns)
        self.server.execute(f"alter table {table(relation)} replica identity full")

    def replace_table(self, relation: Relation, source: str) -> None:
        with self.scratch():
            rows = self.create_temp_table(f"select * from {source}")
            emptying = self._empty_table_sql(relation, *self.exact_types(rows))
            self.server.execute(f"{emptying}; insert into {table(relation)} table {rows}")

    def _empty_table_sql(self, relation: Relation, types: dict[str, str]) -> str:
        """Returns SQL that leaves an empty table with these columns, without length limits so that later rows fit.

        If the columns are unchanged the table is kept, and so are its grants and views.
        """
        name = table(relation)
        types = {c: "bpchar" if t.startswith("character(") else _SIZE.sub(r"\1", t) for c, t in types.items()}
        if self.exists(relation) and list(self.exact_types(name)[0].items()) == list(types.items()):
            return f"delete from {name}"
        self.forget_columns()
        creating = f"create table {name} ({', '.join(f'{quote(column)} {kind}' for column, kind in types.items())})"
        return f"drop table if exists {name} cascade; {creating}; alter table {name} replica identity full"

    def copy_out(self, source: str, destination: Relation) -> None:
        """Only this open transaction can see the rows, so they travel through a file to a second connection."""
        self.create_schema(destination)
        with self.scratch(), TemporaryFile() as file, self._second_connection() as other, other.transaction():
            rows = self.create_temp_table(f"select * from {source}")
            self.server.copy(f"copy {rows} to stdout", file)
            file.seek(0)
            other.server.execute(other._empty_table_sql(destination, *self.exact_types(rows)))
            other.server.copy(f"copy {table(destination)} from stdin", file)

    def upload(self, embedded: ForRules, source: str) -> str:
        transfer.upload(self.server, name := self.scratch_table(), embedded, source)
        return name

    def download(self, source: str, embedded: ForRules) -> str:
        return transfer.download(self, self.server, self.native, embedded, source)
