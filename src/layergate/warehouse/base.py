"""What the rest of layergate asks of an engine. Every method takes SQL in DuckDB's dialect."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, ClassVar, Self

from layergate.errors import UserError
from layergate.project.nodes import Relation
from layergate.warehouse.columns import FLOATS, Column, Columns, Kind
from layergate.warehouse.dialect import Dialect
from layergate.warehouse.sql import quote, table

if TYPE_CHECKING:
    import pandas as pd
    from sqlglot.expressions import Expr

    from layergate.warehouse.duck import DuckDB

ROW = quote("layergate row")
EMBEDDED_MEMORY = "500MB"


class QueryError(UserError):
    """The engine refused a query. Its message can quote data values."""

    @property
    def follows_another(self) -> bool:
        """Whether it only says that an earlier error has ended the transaction."""
        return "transaction is aborted" in str(self)


class Warehouse(ABC):
    name: ClassVar[str]
    dialect: ClassVar[Dialect]
    is_distributed: ClassVar[bool] = False
    """Its rows have no order, and are too many to fetch."""
    lowers_names: ClassVar[bool] = False
    """A model that selects `Id` has the column `id`."""
    stores_nul: ClassVar[bool] = True
    """Its text can hold the character NUL."""

    def __init__(self) -> None:
        self._scratch: list[str] = []

    @abstractmethod
    def rows(self, sql: str) -> list[tuple[Any, ...]]: ...

    def value(self, sql: str) -> Any:
        return self.rows(sql)[0][0]

    def run(self, sql: str) -> None:
        self.rows(sql)

    @abstractmethod
    def columns(self, source: str) -> Columns:
        """With DuckDB's names for their types, so that a suite means the same on every engine."""

    @abstractmethod
    def exists(self, relation: Relation) -> bool: ...

    @abstractmethod
    def type_name(self, spelling: str) -> str | None:
        """The name that `columns` gives a type (`int` is INTEGER), or None if there is no such type."""

    def raw_sql(self, sql: str) -> str:
        """A user's SQL, which is in the engine's own dialect, as a piece of ours."""
        return self.dialect.raw(sql)

    def transpile(self, sql: str) -> str:
        """An expression, table or query of ours, as a piece of a user's SQL."""
        return self.dialect.transpile(sql)

    def commits(self, sql: str) -> bool:
        """Whether a user's statements would end the open transaction."""
        return False

    def set_up(self, header: str) -> None:
        """Runs a model's `sql_header`, where the rollback of a transaction can undo it."""
        self.run(self.raw_sql(f"{header}\n;select 1"))

    def sql(self, query: Expr) -> str:
        """A tree as the text that the other methods take."""
        from layergate.warehouse.tree import as_text  # imports sqlglot

        return as_text(query, self.raw_sql)

    @abstractmethod
    def text(self, column: Column, of: str = "") -> str:
        """SQL for a column as text, whatever its type. `of` is its table's alias."""

    def as_judged(self, column: Column) -> str:
        """SQL for a column as GX would see it: NaN is missing, and enums and UUIDs are text."""
        if column.kind in FLOATS:
            return f"nullif({quote(column.name)}, 'nan'::{column.type})"
        return self.text(column) if column.kind is Kind.TEXT and column.type != "VARCHAR" else quote(column.name)

    def checksum(self, columns: Columns) -> str:
        """An aggregate that changes when any row does, and not with their order."""
        return f"sum({self.row_hash(columns)})"

    @abstractmethod
    def row_hash(self, columns: Columns) -> str:
        """A whole number for each row, of a type in which sums are exact."""

    def maybe_repeated(self, source: str, where: str, keys: Sequence[str]) -> str:
        """A condition that holds for every row whose key repeats, and for as few others as can cheaply be told."""
        return "true"

    def has_few_values(self, source: str, column: str) -> bool:
        """Whether a test of a column is cheaper on each of its values than on each row."""
        return False

    @abstractmethod
    def create_temp_table(self, select: str) -> str:
        """Store a query's rows in a scratch table, and return the table to read them from."""

    @abstractmethod
    def view_of(self, source: str) -> Relation:
        """A scratch view of a table or of a query in brackets, for code that needs a name with a schema."""

    def cache(self, select: str) -> str:
        """A query's rows, readable until the audit's result is taken."""
        return self.create_temp_table(select)

    @abstractmethod
    def sample(self, source: str, rows: int) -> str:
        """At most that many rows, which stay the same from one query to the next."""

    @abstractmethod
    def register(self, /, **columns: Any) -> str:
        """Make arrays readable as a table."""

    @abstractmethod
    def numbered(self, source: str) -> str:
        """A copy of a table, in which `ROW` tells the rows apart."""

    @abstractmethod
    def remove(self, source: str, copy: str, numbers: str) -> None:
        """Take from a table the rows whose `ROW` in its numbered copy is among those of a query."""

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Drops what is kept and held within it."""
        earlier = len(self._scratch)
        try:
            yield
        finally:
            while len(self._scratch) > earlier:
                with suppress(QueryError):  # in a failed transaction, where the rollback drops them
                    self.run(self._scratch.pop())

    @abstractmethod
    def replace_rows(self, target: str, condition: str, rows: str) -> None:
        """Delete the rows that meet a condition and insert others, by name. No reader sees a state in between."""

    @abstractmethod
    def unless_blocked(self, write: Callable[[], None]) -> None:
        """A write that must last only if the model is published."""

    @abstractmethod
    def copy_out(self, source: str, destination: Relation) -> None:
        """Store rows so that they outlast a block."""

    def replace_table(self, relation: Relation, source: str) -> None:
        """Creates a table of ours, or replaces it. `source` can read it."""
        self.run(f"create or replace table {table(relation)} as select * from {source}")

    @contextmanager
    def embedded(self) -> Iterator[DuckDB]:
        """A database in this process, in which files are read and written."""
        import duckdb

        from layergate.warehouse.duck import DuckDB

        with TemporaryDirectory() as spill:
            config: dict[str, Any] = {"temp_directory": spill, "memory_limit": EMBEDDED_MEMORY}
            with duckdb.connect(config=config) as connection:
                yield DuckDB(connection)

    @abstractmethod
    def download(self, source: str, embedded: DuckDB) -> str:
        """Makes rows readable in the embedded database."""

    def upload(self, embedded: DuckDB, source: str) -> str:
        """Makes rows of the embedded database readable here. Only an engine that reads files needs it."""
        raise NotImplementedError

    def frame(self, sql: str) -> pd.DataFrame:
        with self.embedded() as embedded:
            return embedded.frame(f"select * from {self.download(f'({sql})', embedded)}")

    def export(self, tables: Mapping[str, str], file: Path) -> None:
        """Write tables, under the given names, to a new DuckDB file."""
        with self.embedded() as embedded:
            embedded.export({name: self.download(source, embedded) for name, source in tables.items()}, file)

    def free_storage(self, relation: Relation) -> int:
        """Drops the old versions that the engine keeps of a table. Returns how many there were."""
        return 0

    @abstractmethod
    def transaction(self, *, commit: bool = True) -> AbstractContextManager[None]: ...

    @abstractmethod
    def new_connection(self) -> AbstractContextManager[Self]:
        """What other readers see, outside this connection's transaction."""

    @abstractmethod
    def own_table(self, database: str | None, name: str) -> Relation:
        """Where layergate keeps a table of its own."""

    @abstractmethod
    def create_schema(self, relation: Relation) -> None: ...

    def drop_view(self, relation: Relation) -> None:
        """Leaves a table of that name alone."""
        with suppress(QueryError):
            self.run(f"drop view if exists {table(relation)}")

    def drop(self, relation: Relation) -> None:
        self.run(f"drop table if exists {table(relation)}")
