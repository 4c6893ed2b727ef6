"""SQL that a user wrote into a rule, where `{batch}` is the rows judged and `{name}` is another model."""

import re
from collections.abc import Iterator
from typing import Any

from layergate.project.words import words
from layergate.rules.metrics.domain import Rows
from layergate.warehouse.base import ForRules

ARGUMENTS = ("unexpected_rows_query", "base_query", "comparison_query", "condition")
_PLACE = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|--[^\n]*|\{([^\W\d][\w.]*)\}""")


def filled(sql: str, rows: Rows, warehouse: ForRules) -> str:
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
        yield from ((name, False) for name in _bare_tables(sql))


def without_places(sql: str) -> str:
    """The SQL with a plain name for each placeholder, so that it can be parsed."""
    return _PLACE.sub(lambda found: "_" if found[1] else found[0], sql)


def compares_rows(condition: str) -> bool:
    """Whether a condition reads other rows of the batch, which takes `{batch}` or a window."""
    return "batch" in _PLACE.findall(condition) or "over" in words(_PLACE.sub(" ", condition))


def _bare_tables(sql: str) -> set[str]:
    """In SQL that cannot be parsed, any word after the first `from` may be a table."""
    said = words(without_places(sql))
    if "from" not in said:
        return set()
    from layergate.rules.expressions import tables_named  # imports sqlglot

    named = tables_named(without_places(sql))
    return set(said[said.index("from") :]) if named is None else named | set(map(str.lower, named))
