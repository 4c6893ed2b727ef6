"""What a name means at one place in a query. Where it can mean several things, it takes the origins of all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from layergate.lineage.facts import ROWS, UNTRACED, Origin, Shape, Value, basis_of, origins_of

Ctes = Mapping[str, Shape]


@dataclass
class Scope:
    ctes: Ctes
    outer: "Scope | None"
    sources: dict[str, Shape] = field(default_factory=dict)
    hidden: set[str] = field(default_factory=set)
    """Semi- and anti-joined sources, which give no columns."""
    optional: set[str] = field(default_factory=set)
    """The sources on the optional side of a left or right join, which only add columns to the rows of others."""
    shared: set[str] = field(default_factory=set)
    has_natural_join: bool = False
    aliases: dict[str, Value] = field(default_factory=dict)

    def column(self, *parts: str) -> Value:
        """`parts` are those of a dotted name: any of a database, a schema and a table, a column, and struct fields."""
        if len(parts) == 1:
            return self._unqualified(parts[0]) or Value(frozenset({UNTRACED}))
        readings = []
        for position, table in enumerate(parts[:-1][:3]):
            if (shape := self._source(table)) and (value := shape.get(parts[position + 1])):
                of_field = Value(value.origins, copies=value.copies, basis=value.basis)
                readings.append(value if position + 2 == len(parts) else of_field)
        if not readings:  # a struct's field, or DuckDB's `alias.name`
            struct = self.column(parts[0])
            aliased = self.possibly(parts[1]) if parts[0] == "alias" else frozenset()
            return Value(struct.origins | aliased, basis=struct.basis)
        is_certain = len(parts) == 2 and (shape := self._source(parts[0])) and shape.surely_has(parts[1])
        return readings[0].also(origins_of(readings) | (frozenset() if is_certain else self._in_sources(parts[0])))

    def possibly(self, name: str) -> frozenset[Origin]:
        """The origins that a name has here, if it names anything."""
        alias = self.aliases.get(name, Value()).origins
        row = self.sources[name].everything() if name in self.sources else frozenset()
        own = origins_of(v for shape in self.sources.values() if (v := shape.listed(name))) | self._possible_origins(
            name
        )
        return own | alias | row | (self.outer.possibly(name) if self.outer else frozenset())

    def is_shared(self, name: str) -> bool:
        return name in self.shared or self.has_natural_join

    def everything(self) -> frozenset[Origin]:
        return frozenset(origin for shape in self.sources.values() for origin in shape.everything())

    def rows_from(self) -> frozenset[str]:
        giving = (shape for alias, shape in self.sources.items() if alias not in self.hidden | self.optional)
        return frozenset(node for shape in giving for node in shape.rows_from)

    def counted(self) -> frozenset[Origin]:
        """The basis of a `count(*)` here."""
        return frozenset((node, ROWS) for node in self.rows_from())

    def _unqualified(self, name: str) -> Value | None:
        shapes = list(self.sources.values())
        if listed := [value for shape in shapes if (value := shape.listed(name))]:
            is_certain = any(shape.surely_has(name) for a, shape in self.sources.items() if a not in self.hidden)
            value = _merged(listed)
            return value if is_certain and not self.is_shared(name) else value.also(self.possibly(name))
        if name in self.aliases:
            return self.aliases[name].also(self.possibly(name))
        if name in self.sources:  # the whole row
            return Value(self.possibly(name))
        if unlisted := [shape.unlisted(name) for shape in shapes if shape.is_open]:
            value = (
                unlisted[0]
                if len(unlisted) == 1
                else replace(_merged(unlisted), same=None, cast_of=None, respelled=None)
            )
            return value.also(self.possibly(name))
        outer = self.outer._unqualified(name) if self.outer else None
        return outer and outer.also(self.possibly(name))

    def _source(self, table: str) -> Shape | None:
        return self.sources.get(table) or (self.outer._source(table) if self.outer else None)

    def _possible_origins(self, name: str) -> frozenset[Origin]:
        return frozenset(origin for shape in self.sources.values() for origin in shape.possible_origins(name))

    def _in_sources(self, name: str) -> frozenset[Origin]:
        """A table's name can also be that of a struct column, an alias, or a table of an outer query."""
        own = origins_of(v for shape in self.sources.values() if (v := shape.listed(name)))
        is_shadowing = name in self.sources and self.outer
        outer = self.outer.possibly(name) if self.outer and is_shadowing else frozenset()
        further = self.outer._in_sources(name) if self.outer else frozenset()
        return own | self.aliases.get(name, Value()).origins | outer | further


def _merged(values: Sequence[Value]) -> Value:
    copies = frozenset(origin for value in values for origin in value.copies)
    return replace(values[0], origins=origins_of(values), copies=copies, basis=basis_of(values))
