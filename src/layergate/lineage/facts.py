"""What can be known of a query's columns by reading it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from layergate.project.pii import without_number

Origin = tuple[str, str]
"""A node's id and one of its columns in lower case, or ANY."""
ANY = "*"
ROWS = "ROWS"
"""This stands in for a column name, and means a node's rows, whatever they hold."""
FILES = "FILES"
"""This stands in for a column name, and means a source's files, which give each row its day, path and position."""
ELSEWHERE = ""
"""This is the node id of a table that is not a node, such as a file or the model's own published rows."""
UNTRACED: Origin = ("?", "untraced")
"""This is added to the origins of a name that could not be resolved."""
GUESSED: Origin = ("?", "guessed")
"""This is added to a column's origins when only some of them are real, and the SQL does not tell which."""
UNNAMED = ""

Null = Literal["never", "known", "unknown"]
Sign = Literal["positive", "nonzero", "unknown"]


@dataclass(frozen=True)
class Value:
    origins: frozenset[Origin] = frozenset()
    same: Origin | None = None
    """The input column, if the value is that column unchanged."""
    cast_of: Origin | None = None
    """The input column, if the value is that column or a cast of it."""
    respelled: Origin | None = None
    """The input column, if the value is that column trimmed or in another letter case."""
    null: Null = "unknown"
    """`known` is for a value that the SQL itself can make NULL, as an outer join does."""
    sign: Sign = "unknown"
    type: str | None = None
    is_literal: bool = False
    copies: frozenset[Origin] = frozenset()
    """The input columns that the value copies, or is a function of with no other column, as `trim(mail)` is."""
    basis: frozenset[Origin] = frozenset()
    """The ROWS that the value counts and the FILES that it describes. They supply no data, so they are not origins."""

    def also(self, origins: frozenset[Origin]) -> "Value":
        return self if origins <= self.origins else replace(self, origins=self.origins | origins)

    @property
    def reads_a_column(self) -> bool:
        return bool(self.origins - {UNTRACED, GUESSED})

    @property
    def is_nonzero(self) -> bool:
        return self.sign != "unknown"


def origins_of(values: Iterable[Value]) -> frozenset[Origin]:
    return frozenset(origin for value in values for origin in value.origins)


def basis_of(values: Iterable[Value]) -> frozenset[Origin]:
    return frozenset(origin for value in values for origin in value.basis)


def either(values: list[Value]) -> Value:
    """One of several values, as from a CASE or a union."""
    nulls, signs = {value.null for value in values}, {value.sign for value in values}
    first = values[0]
    return Value(
        origins_of(values),
        same=first.same if all(value.same == first.same for value in values) else None,
        null="known" if "known" in nulls else "never" if nulls == {"never"} else "unknown",
        sign="unknown" if "unknown" in signs else "positive" if signs == {"positive"} else "nonzero",
        type=first.type if all(value.type == first.type for value in values) else None,
        is_literal=all(value.is_literal for value in values),
        copies=frozenset(origin for value in values for origin in value.copies),
        basis=basis_of(values),
    )


@dataclass
class Shape:
    """A query's or a table's result."""

    columns: list[tuple[str, Value]] = field(default_factory=list)
    passes: frozenset[str] = frozenset()
    """The nodes whose unlisted columns pass through under their own names, as with `select *`."""
    dropped: frozenset[Origin] = frozenset()
    """The columns of those nodes that a `select *` has left out or renamed."""
    rest: frozenset[Origin] | None = None
    """The origins of the unlisted columns that cannot be traced by name."""
    rows: frozenset[Origin] = frozenset()
    """The columns that decide which rows it has: in filters, inner joins and groups."""
    grouped_by: frozenset[Origin] = frozenset()
    joined_on: frozenset[Origin] = frozenset()
    """The columns in the conditions of outer joins, which decide only the values from the optional side."""
    rows_from: frozenset[str] = frozenset()
    """The nodes whose rows make its own. The optional side of an outer join is not among them."""
    keeps_rows: bool = True
    """It is true if no row of an input is filtered out on the way."""
    is_grouped: bool = False
    is_ordered: bool = True
    """It is true if `columns` is in the order in which the engine returns them."""
    engine_named: dict[str, frozenset[Origin]] = field(default_factory=dict)
    """The origins of the columns that the engine names.

    The key is `email` for `email_1`, and UNNAMED for `upper(email)`.
    """

    @property
    def is_open(self) -> bool:
        return bool(self.passes) or self.rest is not None

    @property
    def has_positions(self) -> bool:
        return self.is_ordered and not self.is_open

    def listed(self, name: str) -> Value | None:
        return next((value for own, value in self.columns if own == name), None)

    def surely_has(self, name: str) -> bool:
        """The list of an open table can name a column that it lacks."""
        return not self.is_open and self.listed(name) is not None

    def unlisted(self, name: str) -> Value:
        origins = frozenset((node, name) for node in self.passes)
        same = next(iter(origins)) if len(origins) == 1 and self.rest is None else None
        return Value(origins | self.possible_origins(name), same, same, copies=origins)

    def passing(self, name: str) -> frozenset[str]:
        """The nodes whose column of this name, if they have one, is among its own unlisted columns."""
        return frozenset(node for node in self.passes if (node, name) not in self.dropped)

    def pass_on(self, source: "Shape", without: Iterable[str] = ()) -> None:
        """Takes the unlisted columns of `source`. A column stays dropped only if every way from its node drops it."""
        dropped = source.dropped | {(node, name) for node in source.passes for name in without}
        one_way = {origin for origin in self.dropped | dropped if origin[0] not in self.passes & source.passes}
        self.dropped = self.dropped & dropped | one_way
        self.passes |= source.passes

    def get(self, name: str) -> Value | None:
        return self.listed(name) or (self.unlisted(name) if self.is_open or self.engine_named_origins(name) else None)

    def possible_origins(self, name: str) -> frozenset[Origin]:
        """The origins that an unlisted column of this name may have, besides the input columns of the same name."""
        return frozenset() if self.listed(name) else (self.rest or frozenset()) | self.engine_named_origins(name)

    def engine_named_origins(self, name: str) -> frozenset[Origin]:
        if not self.engine_named:
            return frozenset()
        is_plain = re.fullmatch(r"(?!_col\d)[^\W\d]\w*", name)  # Trino names an expression `_col0`
        numbered = (
            self.engine_named.get(without_number(name), frozenset()) if name != without_number(name) else frozenset()
        )
        return numbered | (frozenset() if is_plain else self.engine_named.get(UNNAMED, frozenset()))

    def add_engine_named(self, family: str, origins: frozenset[Origin]) -> None:
        self.engine_named[family] = self.engine_named.get(family, frozenset()) | origins

    def add_unlisted(self, origins: frozenset[Origin]) -> None:
        self.rest = (self.rest or frozenset()) | origins

    def everything(self) -> frozenset[Origin]:
        return origins_of(value for _, value in self.columns).union(
            self.unlisted(ANY).origins, *self.engine_named.values()
        )

    def optional(self, joined_on: frozenset[Origin]) -> "Shape":
        """This shape as the optional side of an outer join, where every column can be NULL."""
        columns = [(n, replace(v, origins=v.origins | joined_on, same=None, null="known")) for n, v in self.columns]
        return replace(self, columns=columns, rest=(self.rest or frozenset()) | joined_on if self.is_open else None)
