"""How our SQL, which is written once in DuckDB's dialect, becomes an engine's."""

from contextvars import ContextVar
from typing import Self

from layergate.project.graph import OUR_DIALECT

is_only_read: ContextVar[bool] = ContextVar("is_only_read", default=False)
"""It is set while SQL is written that layergate will not run, and which may hold what an engine lacks."""


class Dialect:
    """The dialect of an engine that runs our SQL unchanged. Any other engine needs a `Transpiler`."""

    name = OUR_DIALECT
    """sqlglot's name for the dialect, with which users' SQL is parsed."""

    def __deepcopy__(self, memo: object) -> Self:
        """A copy of a compiled node shares it."""
        return self

    def raw(self, sql: str) -> str:
        """Wraps a user's SQL, which is already in the engine's dialect, so that `transpile` leaves it unchanged."""
        return sql

    def transpile(self, sql: str) -> str:
        """Translates one of our expressions, tables or statements into the engine's dialect."""
        return sql

    def assembled(self, sql: str) -> str:
        """Makes any final corrections to a whole query that combines a user's SQL with our transpiled SQL."""
        return sql
