"""How our SQL, which is written once in DuckDB's dialect, becomes an engine's."""

from layergate.project.graph import OUR_DIALECT


class Dialect:
    """That of an engine which takes our SQL as it is. Any other has a `Transpiler`."""

    name = OUR_DIALECT
    """sqlglot's name for it, under which users' SQL is parsed."""

    def raw(self, sql: str) -> str:
        """A user's SQL, which is in the engine's own dialect, as a piece of ours."""
        return sql

    def transpile(self, sql: str) -> str:
        """An expression, table or statement of ours, in the engine's dialect."""
        return sql

    def assembled(self, sql: str) -> str:
        """Completes a query in the engine's dialect that is part the user's and part ours."""
        return sql
