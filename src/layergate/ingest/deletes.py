"""Finds the changes that a cursor misses: deleted keys, and new keys whose cursor value is old."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from layergate.errors import UserError
from layergate.ingest.keys import KEYS_AT_ONCE, LandedKeys, decoded, encoded
from layergate.ingest.request import FetchRequest
from layergate.ingest.types import ColumnReader
from layergate.ingest.writer import LandingWriter
from layergate.landing.fields import Field, Layout
from layergate.landing.parquet import is_full_load
from layergate.landing.reading import blaming
from layergate.text import count, some

KEYS_IN_A_QUERY = 1000
"""The rows of more keys than this are found by reading the whole table."""
_CHOICE = (
    "Nothing was landed. In the source's `ingest`, set `deletes: true` to delete such rows here too, or "
    "`deletes: false` to keep them, if the source only purges old rows."
)


def restore_keys(writer: LandingWriter, layout: Layout, key: Sequence[str]) -> bool:
    """Whether every landed key is known. If they were not recorded under this key, they are read from the files."""
    if writer.position.get("key") == list(key):
        return bool(writer.position["has_every_key"])
    files, starts_full = [], False
    for file in reversed(writer.landed_files(layout.spec)):
        files.append(file)
        with blaming(file, layout.spec):
            if starts_full := is_full_load(file):
                break
    fields = [layout.field(name) or Field(name) for name in key]
    writer.keys.replay(reversed(files), Layout(layout.spec, fields), [field.name for field in fields])
    # Files are numbered without gaps, so a gap shows that one was archived.
    numbers = [int(stem) for file in reversed(files) if (stem := file.path.name.partition(".")[0]).isdecimal()]
    last = max([writer.position.get("number", 0), *numbers])
    return numbers == list(range(numbers[0] if starts_full and numbers else 1, last + 1))


def refuse_unknown_keys(request: FetchRequest) -> None:
    if request.spec.deletes is None:
        raise UserError(
            f"Some landed files are archived or lost, so ingest cannot tell whether keys have left "
            f"{request.spec.table}. {_CHOICE}"
        )


class KeyComparison:
    def __init__(
        self,
        connection: sa.Connection,
        key: Sequence[ColumnReader],
        landed: LandedKeys,
        reached: sa.ColumnElement[bool],
    ) -> None:
        """`reached` is the condition for the rows that the load reads in any case."""
        self._key, self._landed = key, landed
        landed.compare(self._source_keys(connection, reached))

    def _source_keys(self, connection: sa.Connection, reached: sa.ColumnElement[bool]) -> Iterator[tuple[str, bool]]:
        query = sa.select(*(one.value.label(f"c{i}") for i, one in enumerate(self._key)), reached.label("reached"))
        with connection.execute(query, execution_options={"yield_per": KEYS_AT_ONCE}) as found:
            for batch in found.partitions():
                *cells, is_reached = zip(*batch, strict=True)
                arrays = [one.array(values) for one, values in zip(self._key, cells, strict=True)]
                yield from zip(encoded(arrays), is_reached, strict=True)

    def count_deletes(self, request: FetchRequest) -> int:
        """Returns how many keys to delete.

        Raises if keys have left the source and `deletes` is unset, or if a model would mistake the deletes for data.
        """
        gone = 0 if request.spec.deletes is False else self._landed.count_gone()
        found = f"{request.spec.table} no longer has {count(gone, 'key')} that it had."
        if gone and request.spec.deletes is None:
            raise UserError(f"{found} {_CHOICE}")
        if gone and request.keyless_readers:
            raise UserError(
                f"{found} A delete is a row of the buffer with only its key, and would count as data in "
                f"{some(request.keyless_readers)}. Nothing was landed. Read the current rows there, add "
                "`where _change.op = 'upsert'`, or set `deletes: false` in the source's `ingest`."
            )
        return gone

    def deletes(self, schema: pa.Schema) -> Iterator[pa.Table]:
        """Yields a row for each key that has left the source. Its other columns are NULL."""
        for keys in self._landed.gone():
            known = dict(zip((one.name for one in self._key), self._decoded(keys), strict=True))
            columns = [known.get(field.name, pa.nulls(len(keys), field.type)) for field in schema]
            yield pa.Table.from_arrays(columns, schema=schema)

    def behind_cursor(self) -> sa.ColumnElement[bool]:
        """Matches at least the rows with a new key and an old cursor value, as when a key is changed."""
        if not (keys := self._landed.behind_cursor(KEYS_IN_A_QUERY + 1)):
            return sa.false()
        columns = self._decoded(keys)
        if len(keys) > KEYS_IN_A_QUERY or any(column.null_count for column in columns):
            return sa.true()
        listed = [[sa.literal(value) for value in column.unique().to_pylist()] for column in columns]
        return sa.and_(*(one.value.in_(values) for one, values in zip(self._key, listed, strict=True)))

    def are_unlanded(self, columns: dict[str, Any]) -> list[bool]:
        """For each row of these Arrow columns, whether its key is new."""
        return list(map(self._landed.is_unlanded, encoded([columns[one.name] for one in self._key])))

    def _decoded(self, keys: Sequence[str]) -> list[pa.Array]:
        return decoded(keys, [one.arrow for one in self._key])
