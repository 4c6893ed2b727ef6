"""What differs from one adapter to another, as data. `known/` has a row for each adapter that we know."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from typing import Any

from layergate.warehouse.columns import Kind

Rows = list[tuple[Any, ...]]


def by_cursor(connections: Any, sql: str) -> Rows:
    """dbt's own `execute` would turn the values into agate's types."""
    return list(map(tuple, connections.add_select_query(sql)[1].fetchall()))


@dataclass(frozen=True)
class Capabilities:
    """The defaults are those of an adapter that has no row, on which only dbt's tests run."""

    evidence: str = "This adapter is not tested."
    dialect: str | None = None
    """sqlglot's name for it. An adapter that has one is on the second level."""

    # How our SQL is written there

    functions: Mapping[str, str] = field(default_factory=dict)
    """Templates for what sqlglot leaves or gets wrong, by the names that `portable.py` gives."""
    casts: Mapping[str, str] = field(default_factory=dict)
    """The same for types, by sqlglot's names for ours."""
    regex: Callable[[str], str] = str
    """Rewrites a regex from RE2's syntax."""
    string: Callable[[str], str] = str
    """Corrects a string literal as sqlglot writes it."""
    escapes_like: bool = True
    """Whether a backslash in a LIKE pattern is an escape, and no other character can be."""
    finds_keys: str | None = None
    """Where a correlated `exists` goes wrong, a template for `keys in (select keys from rows)` that matches NULLs."""
    grouped_as_text: Set[Kind] = frozenset()
    """The kinds of column by which a window cannot be partitioned."""

    # How its answers are read

    fetch: Callable[[Any, str], Rows] = by_cursor
    """Runs a query on dbt's connection manager."""
    describe: str | None = None
    """A statement that lists a query's columns and their types. Without one, an empty table is made of the query."""
    types: Mapping[str, str] = field(default_factory=dict)
    """Where sqlglot misreads a type: a regex for its name, and what to put in that name's place."""

    # How tables are written

    table_options: str = ""
    """What goes between the name and the `as` of one of our tables."""
    replaces_tables: bool = True
    """Whether it has `create or replace table`."""
    clone: str | None = None
    """A statement that makes `{copy}` from `{table}` without copying rows."""
    definition: str | None = None
    """Where a table's own definition can change the rows that it is given, a query for it by schema and name."""
    overwrites_partitions: bool = False
    """Whether `insert_overwrite` replaces just the partitions that the batch has rows for."""
