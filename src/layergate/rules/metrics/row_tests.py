"""Which rows a rule fails. Its count, its sample and its quarantine all follow from that."""

from collections.abc import Sequence
from dataclasses import dataclass

from layergate.rules.metrics.domain import POSITION, Domain, Measure, Value, counted
from layergate.warehouse.sql import all_of, any_of, quote

_FAILS, _DAY, _TIMES = (quote(f"layergate {name}") for name in ("fails", "day", "times"))


@dataclass(frozen=True)
class RowTest:
    domain: Domain
    values: Sequence[Value]
    considered: str
    unexpected: str
    window: bool
    by_value: bool = False
    """The test reads only one column, so each distinct value needs to be tested only once."""
    is_join: bool = False
    """The test looks rows up in another table, which a query planner does well only in a `where`."""
    shortcut: str = "true"
    """A condition that is true for every failing row, so that the other rows can be skipped."""

    def offending(self, *, with_shortcut: bool = True) -> str:
        """The failing rows, as the part of a query from `from` on."""
        rows, considered = self.domain.rows, self.considered
        considered = all_of(considered, self.shortcut) if with_shortcut and self.shortcut != "true" else considered
        source = rows.numbered if POSITION in self.unexpected else rows.source
        if not self.window:
            return f"from {source} where ({considered}) and ({self.unexpected})"
        return f"from (select *, ({self.unexpected}) as {_FAILS} from {source} where {considered}) where {_FAILS}"

    def count(self) -> Measure:
        rows = self.domain.rows
        if self.by_value and self.domain.warehouse.has_few_values(rows.source, self.values[0].sql):
            exact = f"{self.values[0]} collate c as {self.values[0]}"  # a collation would count `a` under `A`
            tallies = f"select {rows.day_or_null} as {_DAY}, {exact}, count(*) as {_TIMES} from {rows.source}"
            failing = f"from ({tallies} group by 1, 2) where {all_of(self.considered, self.unexpected)}"
            return Measure(f"select {_DAY}, sum({_TIMES}) {failing} group by 1", lambda n: n or 0, is_query=True)
        if not (self.window or self.is_join):
            return counted(all_of(self.unexpected, self.considered))  # the rarer first
        failing = f"select {rows.day_or_null} as day {self.offending()}"
        return Measure(f"select day, count(*) from ({failing}) group by day", lambda n: n or 0, is_query=True)


def outside(sql: str, low: str | None, high: str | None, strict_min: bool, strict_max: bool) -> str:
    below = "false" if low is None else f"{sql} {'<=' if strict_min else '<'} {low}"
    return any_of(below, "false" if high is None else f"{sql} {'>=' if strict_max else '>'} {high}")


def fails(condition: str) -> str:
    """A comparison with a missing value fails too."""
    return f"not coalesce({condition}, false)"
