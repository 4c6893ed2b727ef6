"""What a model's quarantine table holds."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime

from layergate.project.nodes import Relation
from layergate.warehouse.base import ForRules
from layergate.warehouse.sql import table


@dataclass(frozen=True)
class Quarantined:
    rows: int = 0
    since: datetime | None = None
    """When the row that has been there longest was set aside."""
    by_day_and_rule: Mapping[tuple[date, str], int] = field(default_factory=dict)
    """A row that failed two rules counts under both."""


def read_quarantine(warehouse: ForRules, relation: Relation | None) -> Quarantined:
    if relation is None or not warehouse.exists(relation):
        return Quarantined()
    groups = warehouse.rows(
        f"select _day, _rule, count(*), min(epoch(_quarantined_at)) from {table(relation)} group by 1, 2"
    )
    counts: Counter[tuple[date, str]] = Counter()
    for day, rules, rows, _ in groups:
        counts.update({(day, rule): rows for rule in rules.split(", ")})
    since = min((datetime.fromtimestamp(float(seconds), UTC) for *_, seconds in groups), default=None)
    return Quarantined(sum(rows for _, _, rows, _ in groups), since, dict(sorted(counts.items())))
