"""A table's columns, and the families of types that rules treat alike."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from layergate.errors import UserError, did_you_mean
from layergate.warehouse.sql import local_time, quote


class Kind(Enum):
    INTEGER = auto()
    DECIMAL = auto()
    FLOAT = auto()
    DOUBLE = auto()
    BOOLEAN = auto()
    TEXT = auto()
    DATE = auto()
    TIME = auto()
    TIMESTAMP = auto()
    ZONED = auto()
    OTHER = auto()


FLOATS = frozenset({Kind.FLOAT, Kind.DOUBLE})
NUMBERS = FLOATS | {Kind.INTEGER, Kind.DECIMAL}
MOMENTS = frozenset({Kind.DATE, Kind.TIMESTAMP, Kind.ZONED})

_KINDS = {
    r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)": Kind.INTEGER,
    r"DECIMAL\(([\d, ]+|MAX)\)": Kind.DECIMAL,
    r"FLOAT": Kind.FLOAT,
    r"DOUBLE": Kind.DOUBLE,
    r"BOOLEAN": Kind.BOOLEAN,
    r"VARCHAR|JSON|UUID|ENUM\(.*\)": Kind.TEXT,
    r"DATE": Kind.DATE,
    r"TIME": Kind.TIME,
    r"TIMESTAMP(_S|_MS|_NS)?": Kind.TIMESTAMP,
    r"TIMESTAMP WITH TIME ZONE": Kind.ZONED,
}


class MissingColumn(UserError):
    pass


@dataclass(frozen=True)
class Column:
    name: str
    type: str

    @cached_property
    def kind(self) -> Kind:
        return next((kind for pattern, kind in _KINDS.items() if re.fullmatch(pattern, self.type, re.S)), Kind.OTHER)

    @property
    def is_nested(self) -> bool:
        return self.type.endswith("]") or self.type.startswith(("STRUCT", "MAP"))

    @property
    def has_equality(self) -> bool:
        """Whether every engine can compare its values. A type that we have no name for keeps its own, in lower case."""
        return not (self.type.startswith("JSON") or self.type.islower())

    @property
    def comparable(self) -> str:
        return quote(self.name) if self.has_equality else f"{quote(self.name)}::varchar"

    def day(self, timezone: str) -> str | None:
        """SQL for the day that each value falls on. A timestamp without a zone is taken as local time."""
        name = quote(self.name)
        match self.kind:
            case Kind.DATE:
                return name
            case Kind.TIMESTAMP:
                return f"{name}::date"
            case Kind.ZONED:
                return f"{local_time(name, timezone)}::date"
            case Kind.TEXT | Kind.INTEGER:
                return f"coalesce(try_cast({name}::varchar as date), try_strptime({name}::varchar, '%Y%m%d')::date)"
        return None


class Columns:
    """Looks names up as SQL does, in any letter case."""

    def __init__(self, columns: Iterable[Column]) -> None:
        self._columns = list(columns)
        self._by_name = {column.name.lower(): column for column in self._columns}
        self._by_name |= {column.name: column for column in self._columns}

    def __iter__(self) -> Iterator[Column]:
        return iter(self._columns)

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def __getitem__(self, name: str) -> Column:
        if column := self.get(name):
            return column
        raise MissingColumn(f"There is no column `{name}`.{did_you_mean(name, self.names)}")

    def get(self, name: str) -> Column | None:
        return self._by_name.get(name) or self._by_name.get(name.lower())

    @property
    def names(self) -> list[str]:
        return [column.name for column in self._columns]

    @property
    def types(self) -> dict[str, str]:
        return {column.name.lower(): column.type for column in self._columns}

    def partition(self, declared: str | None) -> Column | None:
        """Returns the column that partitions the rows by day: the declared one, or else `dt`."""
        column = self[declared] if declared else self.get("dt")
        if column and column.day("UTC"):
            return column
        if column and declared:
            raise UserError(f"The partition column `{declared}` is {column.type}. It must hold dates or timestamps.")
        return None


def schema_changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """Describes in words how two schemas differ. Each maps column names to types."""
    changes = [f"added {name} ({kind})" for name, kind in after.items() if name not in before]
    changes += [f"dropped {name}" for name in before if name not in after]
    return changes + [
        f"{name} was {was}, is {after[name]}" for name, was in before.items() if after.get(name, was) != was
    ]
