"""What was erased from a source, as keyed hashes, and the SQL that knows its rows by them."""

import hashlib
import hmac
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pydantic import TypeAdapter, ValidationError
from upath import UPath

from layergate import storage
from layergate.errors import Location, UserError
from layergate.ledger.records import Decision
from layergate.project.nodes import Node
from layergate.text import folded
from layergate.warehouse.columns import NUMBERS, Column, Kind
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import any_of, quote

KEY_VARIABLE = "LAYERGATE_ERASURE_KEY"
FILE = ".erasures.json"
_BLOCK = 64


@dataclass(frozen=True)
class Hashes:
    """Of the erased values of some columns."""

    columns: tuple[str, ...]
    exact: frozenset[str]
    loose: frozenset[str]
    """These ignore letter case, spaces at either end, and zeros that pad a number."""

    def __or__(self, other: "Hashes") -> "Hashes":
        return Hashes(self.columns, self.exact | other.exact, self.loose | other.loose)


@dataclass(frozen=True)
class Erasure:
    decision: Decision
    witness: str
    """It tells whether a key is the one that made the hashes."""
    values: Hashes
    keys: Hashes | None = None
    """Of the keys that have had one of the values."""

    @property
    def hashes(self) -> list[Hashes]:
        return [self.values, *([self.keys] if self.keys else [])]


_JSON = TypeAdapter(list[Erasure])


def merged(erasures: Iterable[Erasure]) -> list[Erasure]:
    """An erasure that is repeated keeps its first record, and gains any keys that were found since."""
    found: dict[object, Erasure] = {}
    for each in sorted(erasures, key=lambda each: each.decision.at):
        first = found.setdefault(same := (each.values, each.keys and each.keys.columns), each)
        if first.keys and each.keys:
            found[same] = replace(first, keys=first.keys | each.keys)
    return list(found.values())


def read_erasures(folder: UPath) -> list[Erasure]:
    file = folder / FILE
    try:
        with storage.reaching(file), suppress(FileNotFoundError, NotADirectoryError):
            return _JSON.validate_json(file.read_bytes())
    except (ValidationError, OSError):
        problem = "This record of erasures cannot be read, so erased rows could come back. Restore it."
        raise UserError(problem, Location(str(file))) from None
    return []


def write_erasures(folder: UPath, erasures: Sequence[Erasure]) -> None:
    with storage.replacing(folder / FILE) as draft:
        draft.write_bytes(_JSON.dump_json(list(erasures), indent=1))


class ErasureKey:
    def __init__(self, source: Node, erasures: Iterable[Erasure]) -> None:
        """Raises unless the variable holds the key of these erasures."""
        if not (key := os.fsencode(os.environ.get(KEY_VARIABLE, "").strip())):
            raise UserError(
                f"{KEY_VARIABLE} is not set. It holds the secret by which the erased rows of {source.name} are known "
                "again. Set it, to the same text, wherever that source is erased, ingested or built."
            )
        self.witness = hmac.digest(key, b"layergate", "sha256").hex()[:16]
        if any(each.witness != self.witness for each in erasures):
            raise UserError(
                f"{KEY_VARIABLE} is not the key with which rows of {source.name} were erased. Set that one."
            )
        block = (hashlib.sha256(key).digest() if len(key) > _BLOCK else key).ljust(_BLOCK, b"\0")
        self._inner, self._outer = (bytes(byte ^ pad for byte in block) for pad in (0x36, 0x5C))

    def hashed(self, database: DuckDB, columns: Sequence[Column], *, is_loose: bool) -> str:
        """SQL for the HMAC-SHA256 of these columns, which is NULL if one is. The key is in no statement."""
        pads = database.register(first=[self._inner], second=[self._outer])
        text = " || chr(31) || ".join(_text(column, is_loose=is_loose) for column in columns)
        inner = f"unhex(sha256((select first from {pads}) || encode({text})))"
        return f"sha256((select second from {pads}) || {inner})"

    def hashes(self, database: DuckDB, rows: str, names: Sequence[str]) -> Hashes:
        """`rows` has just the source's columns of these names, in their order."""
        columns = list(database.columns(rows))
        both = ", ".join(self.hashed(database, columns, is_loose=is_loose) for is_loose in (False, True))
        found = [pair for pair in database.rows(f"select distinct {both} from {rows}") if pair[0]]
        return Hashes(tuple(names), frozenset(exact for exact, _ in found), frozenset(loose for _, loose in found))

    def matches(self, database: DuckDB, columns: Sequence[Column], hashes: Hashes, *, is_loose: bool = False) -> str:
        """The condition for these columns to hold an erased value. It is never NULL."""
        if not hashes.exact:
            return "false"
        held = database.register(erased=sorted(hashes.loose if is_loose else hashes.exact))
        return f"coalesce({self.hashed(database, columns, is_loose=is_loose)} in (select erased from {held}), false)"

    def is_erased(self, database: DuckDB, source: Node, rows: str, erasures: Iterable[Erasure]) -> str:
        """The condition for a row that was read from the source's files to be erased."""
        columns, conditions = database.columns(rows), []
        names = {folded(name): each.name for each in source.columns for name in (*each.reading.aliases, each.name)}
        for erasure in erasures:
            known = [each for each in erasure.hashes if all(folded(name) in names for name in each.columns)]
            if erasure.hashes[-1] not in known:
                raise UserError(
                    f"Erased rows of {source.name} are known by {', '.join(erasure.hashes[-1].columns)}, which it no "
                    "longer declares. Declare that again, or list it under `meta.aliases` of its new name.",
                    Location(source.path),
                )
            conditions += [self.matches(database, [columns[names[folded(n)]] for n in h.columns], h) for h in known]
        return any_of(*conditions)


def _text(column: Column, *, is_loose: bool) -> str:
    """It stays the same when a column's type is widened."""
    name = quote(column.name)
    text = f"timezone('UTC', {name})::varchar" if column.kind is Kind.ZONED else f"{name}::varchar"
    text = f"lower(trim({text}))" if is_loose else text
    if is_loose or column.kind in NUMBERS:
        return rf"regexp_replace({text}, '^(-?)0*(\d+)(?:(\.\d*[1-9])0*|\.0+)?$', '\1\2\3')"
    return text
