"""What a source table declares: `meta.files`, a few keys on its columns, and `meta.ingest`."""

import codecs
from collections.abc import Mapping
from datetime import date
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

`position` is `place@log@lane`, as `landing.messages.Position` explains. `sent` is the message's clock. `digest` is
`message:before:after`, hashes of the message and of the key's row, and ends with a JSON list of any columns whose
values the message left out. Rows from 0.2.0 have only the place, with MySQL's row number after it, and the first hash.
"""
FULL_LOAD = "full load"
"""This marks a file whose rows replace all earlier ones.

It is a key of the Parquet metadata, and the rows' `origin`.
"""
DELETED_KEYS = "deleted keys"
"""This key of the Parquet metadata says how many of the first rows are deletes. It is also those rows' `origin`."""
SNAPSHOT = "snapshot"
"""The `origin` of a snapshot's rows: those of one day replace all the earlier ones."""
ROWS_PER_FILE = 2**36
"""`_change.seq` is a row's place in its file, plus this much for each earlier file of its day."""
Model = TypeVar("Model", bound=BaseModel)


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
        formats |= dict.fromkeys(("header", "skip", "skip_footer"), GRIDS)
        for name in self.model_dump(include=set(formats), exclude_defaults=True):
            if self.format not in formats[name]:
                raise ValueError(f"takes `{name}` only with the format {' or '.join(formats[name])}")
        return self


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
