"""What the rest of layergate asks of an engine, level by level. Every method takes SQL in DuckDB's dialect."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any, Self

from layergate.errors import UserError
from layergate.project.nodes import Relation
from layergate.warehouse.columns import FLOATS, Column, Columns, Kind
from layergate.warehouse.dialect import Dialect
from layergate.warehouse.sql import quote, table

if TYPE_CHECKING:
    from sqlglot.expressions import Expr

ROW = quote("layergate row")
ENCODING = 2
"""The version of the form in which values reach the engine's hash. In 1, that of 0.4.0, they went as they were."""


@dataclass(frozen=True)
class Function:
    """All the stored functions of one name."""

    body: str
    signature: str
    """Whatever else decides their results, such as the defaults of their arguments."""
    code: Sequence[str]
    """Their SQL, in which to look for the functions that they call."""
    is_pure: bool
    """Whether they are known to read and write no table themselves."""
    pasted: Sequence[str] = ()
    """The bodies of those that are macros, which the engine pastes into the query that calls them."""


class QueryError(UserError):
    """The engine refused a query. Its message can quote data values."""

    @property
    def is_aborted_transaction(self) -> bool:
        """Whether the error only says that an earlier error has aborted the transaction."""
        return "transaction is aborted" in str(self)


class ForTests(ABC):
    """The first level: what it takes for dbt's tests to hold rows back."""

    name: str
    dialect: Dialect
    is_remote = True
    """Whether each statement costs a trip to a server, and a failed one leaves the transaction usable."""

    def __init__(self) -> None:
        self._scratch: list[str] = []

    @abstractmethod
    def rows(self, sql: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def columns(self, source: str) -> Columns:
        """Returns the columns with DuckDB's names for their types, so that a suite means the same on every engine."""

    @abstractmethod
    def exists(self, relation: Relation) -> bool: ...

    @abstractmethod
    def view_of(self, source: str) -> Relation:
        """A scratch view of a table or of a query in brackets, for code that needs a name with a schema."""

    @abstractmethod
    def own_table(self, database: str | None, name: str) -> Relation:
        """Where layergate keeps a table of its own."""

    @abstractmethod
    def create_schema(self, relation: Relation) -> None: ...

    @abstractmethod
    def copy_out(self, source: str, destination: Relation) -> None:
        """Stores rows in `destination` so that they survive the rollback of a blocked build."""

    @abstractmethod
    def new_connection(self) -> AbstractContextManager[Self]:
        """Opens a connection outside this one's transaction, which sees what other readers see."""

    def value(self, sql: str) -> Any:
        return self.rows(sql)[0][0]

    def run(self, sql: str) -> None:
        self.rows(sql)

    def count_by(self, day: str | None, source: str) -> dict[date | None, int]:
        """The number of rows on each day that has any, in order. Without a `day`, they are all on None."""
        return dict(self.rows(f"select {day or 'null::date'}, count(*) from {source} group by 1 order by 1"))

    def partition(self, columns: Columns, declared: str | None) -> Column | None:
        """The column from which the engine can tell each row's day."""
        return columns.partition(declared)

    def raw_sql(self, sql: str) -> str:
        """Wraps a user's SQL, which is already in the engine's dialect, so that it can be embedded in ours."""
        return self.dialect.raw(sql)

    def transpile(self, sql: str) -> str:
        """Translates our SQL into the engine's dialect, so that it can be embedded in a user's."""
        return self.dialect.transpile(sql)

    def text(self, column: Column, of: str = "") -> str:
        """SQL for a column as text, whatever its type. `of` is its table's alias."""
        return f"{of and f'{of}.'}{quote(column.name)}::varchar"

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """On exit, drops the scratch tables and views that were created inside the block."""
        earlier = len(self._scratch)
        try:
            yield
        finally:
            while len(self._scratch) > earlier:
                with suppress(QueryError):  # a rollback drops them, or else a later build
                    self._drop_scratch(self._scratch.pop())

    def _drop_scratch(self, entry: str) -> None:
        self.run(entry)

    def drop_view(self, relation: Relation) -> None:
        """Drops a view if there is one. A table with that name is left alone."""
        with suppress(QueryError):
            self.run(f"drop view if exists {table(relation)}")

    def drop(self, relation: Relation) -> None:
        self.run(f"drop table if exists {table(relation)}")


class ForRules(ForTests):
    """The second level: suites, quarantine, history, releases, `profile` and `diff`."""

    is_distributed = False
    """Whether it is a cluster, whose rows have no stored order and can be too many to fetch."""
    folds_names = False
    """Whether a model that selects `Id` can get a column in another letter case."""
    knows_python_regexes = False
    """Whether a regex that RE2 lacks, such as a lookaround, can go to it as written. Otherwise pandas runs that."""

    @abstractmethod
    def type_name(self, spelling: str) -> str | None:
        """The name that `columns` gives a type (`int` is INTEGER), or None if there is no such type."""

    @abstractmethod
    def row_hash(self, columns: Columns, encoding: int = ENCODING) -> str:
        """Returns SQL for an integer hash of each encoded row, in a type whose sums are exact.

        An earlier `encoding` is asked for only to migrate the checksums that were stored in it.
        """

    @abstractmethod
    def create_temp_table(self, select: str) -> str:
        """Store a query's rows in a scratch table, and return the table to read them from."""

    @abstractmethod
    def register(self, /, **columns: Any) -> str:
        """Make arrays readable as a table."""

    @abstractmethod
    def numbered(self, source: str) -> str:
        """Copies a table, and adds the column `ROW`, which is unique to each row."""

    @abstractmethod
    def remove(self, source: str, copy: str, numbers: str) -> None:
        """Deletes the rows of `source` whose `ROW` in its numbered `copy` is returned by the query `numbers`."""

    @abstractmethod
    def replace_rows(self, target: str, condition: str, rows: str) -> None:
        """Deletes the rows that meet a condition and inserts others, by name, in one commit if the engine can."""

    @abstractmethod
    def unless_blocked(self, write: Callable[[], None]) -> None:
        """Runs `write`, now or after the audit, so that its effect lasts only if the model is published."""

    @abstractmethod
    def download(self, source: str, embedded: ForRules) -> str:
        """Makes rows readable in the embedded database."""

    @abstractmethod
    def transaction(self, *, commit: bool = True) -> AbstractContextManager[None]: ...

    def set_up(self, header: str) -> None:
        """Runs a model's `sql_header`, if a rollback on this engine can undo it."""
        self.run(self.raw_sql(f"{header}\n;select 1"))

    def as_judged(self, column: Column) -> str:
        """SQL for a column as GX would see it: NaN is missing, and enums and UUIDs are text."""
        if column.kind in FLOATS:
            return f"nullif({quote(column.name)}, 'nan'::{column.type})"
        return self.text(column) if column.kind is Kind.TEXT and column.type != "VARCHAR" else quote(column.name)

    def encoded(self, column: Column) -> str:
        """SQL for a column in a form that can be grouped and compared.

        Two values that a reader could tell apart always differ in it, and no setting of the session changes it.
        """
        return self.text(column)

    def checksum(self, columns: Columns, encoding: int = ENCODING) -> str:
        """Returns a SQL aggregate that changes when any row changes, whatever the order of the rows."""
        return f"sum({self.row_hash(columns, encoding)})"

    def maybe_repeated(self, source: str, where: str, keys: Sequence[str]) -> str:
        """Returns a cheap filter that keeps every row with a duplicate key, and as few other rows as possible."""
        return "true"

    def has_few_values(self, source: str, column: str) -> bool:
        """Whether a test of a column is cheaper on each of its values than on each row."""
        return False

    def cache(self, select: str) -> str:
        """Makes a query's rows readable until the audit's result has been built, even if its tables are renamed."""
        return self.create_temp_table(select)

    def sample(self, source: str, rows: int) -> str:
        """Returns a table of at most `rows` rows, which stay the same from one query to the next."""
        return self.create_temp_table(f"select * from {source} limit {rows}")

    def delete(self, target: str, condition: str) -> None:
        self.run(f"delete from {target} where {condition}")

    def create_table(self, relation: Relation, columns: str) -> None:
        """Creates one of layergate's own tables, unless it exists. The first column says whose each row is."""
        self.run(f"create table if not exists {table(relation)} ({columns})")

    def replace_table(self, relation: Relation, source: str) -> None:
        """Creates or replaces one of layergate's own tables. `source` may read the table that it replaces."""
        self.run(f"create or replace table {table(relation)} as select * from {source}")


class Warehouse(ForRules):
    """The third level: loading by day and by key. Every method has a default."""

    stores_nul = True
    """Whether its text can hold the character NUL."""

    def sql(self, query: Expr) -> str:
        """Renders a sqlglot tree as the SQL text that the other methods take."""
        from layergate.warehouse.tree import as_text  # imports sqlglot

        return as_text(query, self.raw_sql)

    def functions(self, names: Collection[str]) -> dict[str, Function]:
        """The functions among `names` that users have stored, by their names in lower case."""
        return {}

    def settings(self) -> Sequence[Any]:
        """The values of the connection's settings that can change a query's result, with the time zone first."""
        return ["UTC"]

    def can_be_replaced(self, relation: Relation) -> bool:
        """Whether replacing a table is proven to lose nothing, such as an index or a policy."""
        return False

    def free_columns(self, relation: Relation, wanted: Columns) -> None:
        """Lets a table take the `wanted` types whatever it holds. Call it only if every row is about to be replaced."""
        self.delete(table(relation), "true")

    def upload(self, embedded: ForRules, source: str) -> str:
        """Makes rows of the embedded database readable here. Only an engine that reads files needs it."""
        raise NotImplementedError

    def commit_of(self, relation: Relation) -> str | None:
        """What proves a table unchanged for as long as it stays the same, if the engine has such a thing."""
        return None

    def free_storage(self, relation: Relation) -> int:
        """Drops the old versions that the engine keeps of a table. Returns how many there were."""
        return 0

    def finish_writes(self, is_locked: Callable[[Relation], bool]) -> None:
        """Completes what a killed command had begun to write to the tables that this one has locked."""

    def move(self, source: Relation, target: Relation) -> None:
        """Renames a table, which may take it to another schema of its database. Call it inside a transaction."""
        self.run(self.raw_sql(f"alter table {table(source)} rename to {table(target)}"))
