"""The days of a loaded model that no build would change, which a diff therefore sets apart."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from datetime import date

from layergate.partitions.contents import count_rows
from layergate.partitions.outlook import Outlook
from layergate.partitions.state import NO_ROWS, Partition, State, Summary
from layergate.project.nodes import Node
from layergate.text import day_list
from layergate.warehouse.base import Warehouse
from layergate.warehouse.sql import SURPLUS, all_of, any_of, literal, on_days, quote, surplus


@dataclass(frozen=True)
class KeptDays:
    node: Node
    timezone: str
    closed_through: date | None = None
    gone: Set[date] = frozenset()
    """Their input has expired, or their files are archived."""
    frozen: Set[date] = frozenset()
    """By `restate`."""

    @classmethod
    def of(cls, outlook: Outlook, timezone: str) -> "KeptDays":
        frozen = outlook.plan.frozen_by_reason()
        archived = {day for day, now in outlook.current.days.items() if now.is_archived or now.carries_rows}
        through, gone = outlook.state.decisions.closed_through, {*frozen.get("expired", ()), *archived}
        return cls(outlook.model.node, timezone, through, gone, frozen.get("restate", set()))

    def __bool__(self) -> bool:
        return bool(self.closed_through or self.gone or self.frozen)

    def notes(self) -> Iterator[str]:
        if self.gone:
            yield f"Not compared, since their input has expired or is archived: {day_list(self.gone)}."
        if self.frozen:
            yield f"Not compared, since `restate` leaves them as they are: {day_list(self.frozen)}."

    def open_rows(self, warehouse: Warehouse, table: str) -> str:
        return f"(select * from {table} where not coalesce({self._is_kept(warehouse, table)}, false))"

    def closed_rows(self, warehouse: Warehouse, table: str) -> str:
        day = self._day(warehouse, table)
        others = f"not ({on_days(day, {*self.gone, *self.frozen})})"
        return f"(select * from {table} where {all_of(f'{day} <= {literal(self.closed_through)}', others)})"

    def outcome(self, warehouse: Warehouse, published: str, candidate: str) -> str:
        """The table as a build would leave it."""
        old, new = warehouse.columns(published), warehouse.columns(candidate)
        cells = (
            "null"
            if c.name not in old
            else quote(c.name)
            if old[c.name].type == c.type
            else f"try_cast({quote(c.name)} as {c.type})"
            for c in new
        )
        kept = f"select {', '.join(cells)} from {published} where {self._is_kept(warehouse, published)}"
        return f"(select * from {self.open_rows(warehouse, candidate)} union all {kept})"

    def differing(self, warehouse: Warehouse, old: str, new: str) -> set[date]:
        before, after = warehouse.columns(old), warehouse.columns(new)
        shared = [c for c in after if c.name in before]
        cells = ", ".join(f"{warehouse.text(c)} as c{n}" for n, c in enumerate(shared))
        sides = (f"(select {self._day(warehouse, side)} as day, {cells} from {side})" for side in (old, new))
        rows = surplus(next(sides), next(sides), ["day", *(f"c{n}" for n in range(len(shared)))])
        return {day for (day,) in warehouse.rows(f"select distinct day from ({rows}) where {SURPLUS} <> 0")}

    def _is_kept(self, warehouse: Warehouse, table: str) -> str:
        day = self._day(warehouse, table)
        is_closed = f"{day} <= {literal(self.closed_through)}" if self.closed_through else "false"
        return any_of(is_closed, on_days(day, {*self.gone, *self.frozen}))

    def _day(self, warehouse: Warehouse, table: str) -> str:
        return str(warehouse.columns(table)[self.node.partition or "dt"].day(self.timezone))


def as_if_built(warehouse: Warehouse, timezone: str, outlook: Outlook, table: str) -> State:
    """The record from which readers learn a loaded model's days, had it been built into this table."""
    model, days, files = outlook.model, outlook.current.days, outlook.landed.deliveries if outlook.landed else {}
    day_column = str(warehouse.columns(table)[model.day_column].day(timezone))
    with_rows = {d for d in days if days[d].has_rows} if model.keyed else {*count_rows(warehouse, table, day_column)}
    partitions = {
        day: Partition(
            checksum="built" if day in with_rows else NO_ROWS, files=files[day].records if day in files else {}
        )
        for day in sorted(with_rows | {day for day in days if days[day].exists})
    }
    summary = Summary(model.kind, complete_before=outlook.completion.before, has_feed=outlook.completion.has_feed)
    return State(partitions, summary, outlook.state.cutoff)
