"""SQL that a user wrote into a rule, where `{batch}` is the rows judged and `{name}` is another model."""

import re
from collections.abc import Iterator
from typing import Any

from layergate.project.graph import OUR_DIALECT
from layergate.rules.metrics.domain import Rows
from layergate.warehouse.base import Warehouse

ARGUMENTS = ("unexpected_rows_query", "base_query", "comparison_query", "condition")
_PLACE = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|--[^\n]*|\{([^\W\d][\w.]*)\}""")


def filled(sql: str, rows: Rows, warehouse: Warehouse) -> str:
    """The user's SQL with its placeholders filled in, in brackets."""

    def fill(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        return warehouse.transpile(rows.source if found[1] == "batch" else rows.tables(found[1]).sql)

    return f"(\n{warehouse.raw_sql(_PLACE.sub(fill, sql).strip().rstrip(';') + chr(10))})"


def models_read(expectation: Any) -> Iterator[tuple[str, bool]]:
    """Each other table that a rule reads, and whether the rule says that it is a model."""
    for name in (getattr(expectation, key, None) for key in ("model", "other_table_name")):
        if name:
            yield name, True
    for sql in (sql for key in ARGUMENTS if isinstance(sql := getattr(expectation, key, None), str)):
        yield from ((name, True) for name in _PLACE.findall(sql) if name not in ("", "batch"))
        if re.search(r"\b(from|join)\b", sql, re.I):
            yield from ((name, False) for name in _bare_tables(_PLACE.sub(lambda m: "_" if m[1] else m[0], sql)))


def _bare_tables(sql: str) -> set[str]:
    import sqlglot

    try:
        query = sqlglot.parse_one(sql, dialect=OUR_DIALECT)
    except sqlglot.errors.SqlglotError:
        return set()  # DuckDB will say what is wrong with it
    return {table.name for table in query.find_all(sqlglot.exp.Table)} - {
        c.alias for c in query.find_all(sqlglot.exp.CTE)
    }
