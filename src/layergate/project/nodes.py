"""What layergate knows about each part of a dbt project."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from layergate.project.files import ColumnReading, Files, Ingest

LEVELS = ("A1", "A2", "A3", "A4")
NO_LEVEL = "Ax"
"""This sorts after every level, so the highest of several levels is their `min`."""


@dataclass(frozen=True)
class Relation:
    database: str | None
    schema: str | None
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


@dataclass(frozen=True)
class ColumnDoc:
    name: str
    description: str = ""
    type: str | None = None
    pii: bool = False
    reading: ColumnReading = field(default_factory=ColumnReading)


@dataclass(frozen=True)
class Hook:
    sql: str
    after_commit: bool
    is_before: bool = False


@dataclass(frozen=True)
class Node:
    """A model, seed, snapshot or source. A source is named `<source>.<table>`."""

    id: str
    name: str
    kind: Literal["model", "seed", "snapshot", "source"]
    path: str
    layer: str
    materialized: str
    relation: Relation
    parents: tuple[str, ...] = ()
    description: str = ""
    code: str = ""
    first_line: int = 1
    """The line of its file on which `code` starts."""
    language: str = "sql"
    hooks: tuple[Hook, ...] = ()
    is_microbatch: bool = False
    owner: str | None = None
    partition: str | None = None
    """The declared partition column. Without one it is `dt`, where the model has that."""
    lifecycle_days: int | None = None
    has_lifecycle: bool = False
    own_level: str = NO_LEVEL
    columns: tuple[ColumnDoc, ...] = ()
    all_columns: tuple[str, ...] | None = None
    """Every column, where that is known before the model runs: from a contract or a seed's header."""
    unique_key: tuple[str, ...] = ()
    row_key: tuple[str, ...] = ()
    """Its config's `unique_key`, also where dbt makes no use of that, as in a table."""
    unversioned_name: str | None = None
    in_sql: str = ""
    """What dbt writes for it after `from`. For a source that can be a call such as `read_csv(...)`."""
    files: Files | None = None
    ingest: Ingest | None = None
    loads: Literal["days", "keys"] | None = None
    """How a model that uses the layer macros is written: by replacing whole days, or the rows of some keys."""
    is_zipper: bool = False
    restate: str | None = None
    """How far back a change of SQL or of a whole table reaches: `all`, `none` or a number of days, as in `30d`."""
    every: str | None = None
    """For a mirror, the period whose last days it holds."""
    fails_on_schema_change: bool = False
    is_exempt: bool = False
    """It has `meta.gate: false`, and so is built unaudited."""
    renamed_from: str | None = None

    @property
    def package(self) -> str:
        return self.id.split(".")[1]

    @property
    def holds_rows(self) -> bool:
        return self.materialized not in ("ephemeral", "table_function")


@dataclass(frozen=True)
class Product:
    """A dbt exposure."""

    id: str
    name: str
    path: str
    parents: tuple[str, ...]
    level: str = NO_LEVEL
    deadline: str | None = None
    owner: str | None = None
    description: str = ""
    release_to: tuple[str, ...] = ()


def by_level(products: Iterable[Product]) -> list[Product]:
    """The products without duplicates, highest level first."""
    return sorted(set(products), key=lambda product: (product.level, product.name))
