"""A block of a change log's messages, whichever tool wrote them."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import pyarrow as pa
import pyarrow.compute as pc

from layergate.landing.arrays import Mask, Numbers, mask, matches
from layergate.landing.members import Members

KAFKA_KEYS = ("_kafka_partition", "_kafka_offset")


@dataclass(frozen=True)
class Messages:
    heads: pa.RecordBatch
    """For each line, its number and its problem, and:

    `origin`: the table, as `database.table` or `schema.table`.
    `truncates`, `inserts`; and `is_snapshot` for a row as it was read, which is no event in the log.
    `refusal`: why it cannot be applied, though it is well formed.
    `place`: where it stands in its log, as text that sorts.
    `log`: a JSON list that names the log. Places in two logs cannot be compared.
    `lane`: the messages of one lane arrive in their true order, whatever their places say.
    `stamp`, `moment`: with its table and its rows, these identify it. Buffers store a hash of them.
    `sent`: when it happened, and then whatever else grows from one message to the next, as text that sorts.
    `types`: a JSON object with the warehouse type of each column whose type it states.
    `key`: a JSON list of the key's columns, if it names them.
    """
    is_wanted: Mask
    owners: Numbers
    """For each changed row of the wanted messages, the place of its message."""
    before: Members
    """It may be partial or absent."""
    after: Members
    """A delete has none."""


def is_table(table: str, pattern: str) -> bool:
    return fnmatchcase((table if "." in pattern else table.rpartition(".")[2]).lower(), pattern.lower())


def wanted(origins: pa.Array, tables: Sequence[str]) -> Mask:
    """The declared tables, or all tables if none is declared."""
    found = (t for t in origins.unique().to_pylist() if not tables or any(is_table(t, p) for p in tables))
    return mask(pc.is_in(origins, pa.array(found, pa.string())))


def sortable(numbers: pa.Array) -> pa.Array:
    """A number that is left out is 0, and one that is no integer gives NULL."""
    numbers = numbers.fill_null("")
    return pc.if_else(matches(numbers, "^(-?[0-9]+)?$"), pc.utf8_zero_fill(numbers, 20), None)


def decimal_type(precision: int, scale: int) -> str:
    """Beyond 38 digits no DuckDB type holds a number, so it stays text."""
    return f"decimal(38, {scale})" if 0 <= scale <= precision <= 38 else "varchar"
