"""What a source table declares: `meta.files`, a few keys on its columns, and `meta.ingest`."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from fractions import Fraction
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from layergate.errors import Location, UserError
from layergate.project.config import Strict
from layergate.project.yaml_file import explain

Format = Literal["csv", "xlsx", "jsonl", "parquet", "canal", "debezium"]
LOGS = ("canal", "debezium")
GRIDS = ("csv", "xlsx")
CHANGE_FIELDS = ("op", "position", "sent", "digest", "origin")
CHANGE_TYPE = 'struct(seq bigint, op varchar, "position" varchar, sent varchar, digest varchar, origin varchar)'
"""Of a buffer's `_change`. The middle three are NULL unless the row is from a change log.

`position` is `place@log@lane`, as `landing.messages.Messages` explains. `sent` is the message's clock. `digest` is
`message:before:after`, hashes of the message and of the key's row, and ends with a JSON list of any columns whose
values the message left out. Rows from 0.2.0 have only the place, with MySQL's row number after it, and the first hash.
"""
FULL_LOAD = "full load"
"""This marks a file whose rows replace all earlier ones.

It is a key of the Parquet metadata, and the rows' `origin`.
"""
DELETED_KEYS = "deleted keys"
"""A key of the Parquet metadata, and the `origin` of deletes.

`3` says that the first three rows are deletes, and `3,7,2` that two more follow after seven other rows.
"""
ERASED_ROWS = "erased rows"
"""A key of the Parquet metadata. It lists the rows that `erase` has emptied, so that the others keep their places."""
WATERMARK = ".watermark"
"""This file of a landing folder holds the moment up to which `ingest` has read the source."""
SNAPSHOT = "snapshot"
"""The `origin` of a snapshot's rows: those of one day replace all the earlier ones."""
NO_BAD_ROWS = "for full exports or change logs, where a lost line changes other rows"
ROWS_PER_FILE = 2**36
"""`_change.seq` is a row's place in its file, plus this much for each earlier file of its day."""
Model = TypeVar("Model", bound=BaseModel)

LAST_LINE, _LAST_COLUMN = 2**40, 2**20
DELETE_FLAGS = ("__deleted", "__op", "_fivetran_deleted", "_ab_cdc_deleted_at", "_sdc_deleted_at")
"""The columns by which flattened change logs mark a delete: Debezium's two, Fivetran's, Airbyte's and Singer's."""


def column_letters(place: int) -> str:
    return (column_letters(place // 26 - 1) if place >= 26 else "") + chr(ord("A") + place % 26)


def column_place(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters.upper()))) - 1


@dataclass(frozen=True)
class Area:
    """The lines of a `range`, from 1, and its columns, from 0."""

    first: int = 1
    last: int = LAST_LINE
    left: int = 0
    right: int = _LAST_COLUMN

    @classmethod
    def of(cls, cells: str | None) -> "Area | None":
        """None for a table's name."""
        if not (
            found := re.fullmatch(r"([A-Z]{1,3})(\d*):([A-Z]{1,3})(\d*)", re.sub(r"[$ ]", "", cells or "").upper())
        ):
            return None
        return cls(int(found[2] or 1), int(found[4] or LAST_LINE), column_place(found[1]), column_place(found[3]))

    def spelled(self, width: int) -> str:
        end = f"{column_letters(min(self.right, width - 1))}{self.last if self.last < LAST_LINE else ''}"
        return f"{column_letters(self.left)}{self.first}:{end}"


class Files(Strict):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    folder: str
    format: Format
    pattern: str | None = None
    done_marker: str | None = None
    encoding: str = "utf-8"
    separator: str = Field(default=",", min_length=1, max_length=1)
    trailing_separator: bool = False
    short_rows: bool = False
    escape: str | None = Field(default=None, min_length=1, max_length=1)
    sheet: str | None = None
    header: bool = True
    skip: int = Field(default=0, ge=0)
    skip_footer: int = Field(default=0, ge=0)
    skip_rows: str | None = Field(default=None, min_length=1)
    keep_rows: str | None = Field(default=None, min_length=1)
    range: str | None = None
    bad_rows: str | None = None
    decimal_mark: Literal[".", ","] = "."
    thousands_mark: Literal[".", ",", " ", "'"] | None = None
    date_format: str | None = None
    nulls: list[str] = []
    tables: list[str] = []
    key: list[str] = []
    snapshot: bool = False
    ended: date | None = None
    """The last day of a feed that has ended. No later file is expected."""

    @field_validator("nulls", "tables", "key", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        values = value if isinstance(value, list) else [value]
        if None in values:
            raise ValueError('holds NULL, which YAML reads as nothing. Write it in quotes: "NULL"')
        return values

    @field_validator("bad_rows")
    @classmethod
    def _is_a_share(cls, share: str | None) -> str | None:
        if share and not (re.fullmatch(r"\d*[.,]?\d+ ?%", share) and _percent(share) <= 100):
            raise ValueError("should be a share of a file's lines, such as 1% or 0.05%")
        return share if share and _percent(share) else None

    def allows(self, bad: int, lines: int) -> bool:
        return bad * 100 <= _percent(self.bad_rows or "0") * lines

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError("should be a name such as utf-8, cp1252 or utf-16") from None
        return codecs.lookup(name).name.removesuffix("-sig")

    @model_validator(mode="after")
    def _fits_the_format(self) -> Self:
        formats: dict[str, tuple[str, ...]] = {"escape": ("csv",), "short_rows": ("csv",), "sheet": ("xlsx",)}
        formats |= dict.fromkeys(("header", "skip", "skip_footer", "skip_rows", "keep_rows", "range"), GRIDS)
        for name in self.model_dump(include=set(formats), exclude_defaults=True):
            if self.format not in formats[name]:
                raise ValueError(f"takes `{name}` only with the format {' or '.join(formats[name])}")
        area = Area.of(self.range)
        is_name = self.format == "xlsx" and re.fullmatch(r"[\w.\\]+", self.range or "")
        if self.range and not (0 < area.first <= area.last and area.left <= area.right if area else is_name):
            raise ValueError("needs a `range` such as A5:F200 or A5:F, or in a workbook the name of a table")
        if self.bad_rows and (self.snapshot or self.format in LOGS):
            raise ValueError(f"takes no `bad_rows` {NO_BAD_ROWS}")
        return self


def _percent(share: str) -> Fraction:
    return Fraction(share.rstrip("% ").replace(",", "."))


class Ingest(Strict):
    """Where `layergate ingest` fetches the files' rows from."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    connection: str
    table: str | None = None
    cursor: str | None = None
    lookback: str | None = None
    deletes: bool | None = None
    """Whether a key that has left the source is deleted, or only purged there. If unset, a load by cursor asks."""
    topic: str | None = None
    group: str | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.table) == bool(self.topic):
            raise ValueError("needs either `table` or `topic`")
        if (self.topic and self.cursor) or (self.lookback and not self.cursor) or (self.group and not self.topic):
            raise ValueError(
                "takes `cursor` only with `table`, `lookback` only with `cursor`, and `group` with `topic`"
            )
        if self.topic and self.deletes is not None:
            raise ValueError("takes `deletes` only with `table`")
        return self


class ColumnReading(BaseModel):
    """A column's own keys. The last two override the source's."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    optional: bool = False
    aliases: list[str] = []
    json_path: list[str] = []
    """The keys that lead to it in a nested object of JSON Lines."""
    zero_padded: bool = False
    """Zeros in front of its integers mean nothing, so 007 is 7."""
    date_format: str | None = None
    nulls: list[str] | None = None


def declared(model: type[Model], values: Mapping[str, Any], owner: str, where: Location) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = (explain(problem, list(model.model_fields)) for problem in error.errors())
        raise UserError.of_all(
            [UserError(f"In the {'`ingest`' if model is Ingest else 'files'} of {owner}: {p}", where) for p in problems]
        ) from None
