"""Rules that compare a day with earlier ones. They get `day` and `past` beside their own metrics."""

import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from typing import Any

from great_expectations.compatibility import pydantic

from layergate.errors import UserError, did_you_mean
from layergate.rules.history.baselines import SAME_WEEKDAYS_NEEDED, Baseline, days_ago, moving_average, typical_band
from layergate.rules.metrics import aggregates
from layergate.rules.metrics.domain import Domain, Measure, counted, known
from layergate.rules.ours.base import LayergateExpectation, Metrics, Needs
from layergate.text import figure, shown
from layergate.warehouse.columns import NUMBERS, Kind, schema_changes

OF_TABLE = ("row_count", "size")
OF_NUMBERS = {
    "sum": aggregates.total,
    "min": aggregates.smallest,
    "max": aggregates.largest,
    "mean": aggregates.mean,
    "median": aggregates.median,
}
METRICS = (*OF_TABLE, "null_share", "distinct_count", *OF_NUMBERS)


class MetricRule(LayergateExpectation):
    metric: str = "row_count"
    column: str | None = None

    @pydantic.root_validator(skip_on_failure=True)
    def _names_a_metric(cls, values: dict[str, Any]) -> dict[str, Any]:
        metric, column = values["metric"], values["column"]
        if metric not in METRICS:
            raise ValueError(f"there is no metric `{metric}`.{did_you_mean(metric, METRICS)}")
        if (column is None and metric not in OF_TABLE) or (column and metric == "row_count"):
            raise ValueError(f"the metric {metric} {'takes no' if column else 'needs a'} `column`")
        return values

    @property
    def subject(self) -> str:
        return f"the {self.metric.replace('_', ' ')}" + (f" of {self.column}" if self.column else "")

    def needs(self, domain: Domain) -> Needs:
        measure = self._measure(domain)

        def finite(found: Any) -> float | None:
            value = measure.finish(found)
            return value if value is not None and math.isfinite(value) else None

        return Needs({"value": replace(measure, finish=finite), "rows": counted(domain.within)})

    def _measure(self, domain: Domain) -> Measure:
        rows, column = counted(domain.within), self.column or ""
        if self.metric == "size":  # in bytes, as text
            names = [domain.rows.columns[column].name] if column else domain.rows.columns.names
            texts = (domain.warehouse.text(domain.rows.columns[name]) for name in names)
            lengths = " + ".join(f"coalesce(strlen({text}), 0)" for text in texts)
            return Measure(f"sum({lengths}) filter ({domain.within})", lambda size: size or 0)
        if self.metric == "null_share":
            return Measure(f"1 - count({aggregates.judged(domain, column)}) / nullif({rows.sql}, 0)")
        if self.metric == "distinct_count":
            return aggregates.distinct_count(domain, column=column)
        if self.metric == "row_count":
            return rows
        if domain.value(column).kind not in {*NUMBERS, Kind.BOOLEAN}:
            raise UserError(f"It needs numbers, and `{column}` is {domain.rows.columns[column].type}.")
        return OF_NUMBERS[self.metric](domain, column=column)


class ExpectMetricChangeToBeWithin(MetricRule):
    """A metric against its value `days_ago`, or against its `moving_average` over that many days."""

    days_ago: int | None = pydantic.Field(None, ge=1, le=3660)
    moving_average: int | None = pydantic.Field(None, ge=1, le=3660)
    max_drop: float | None = pydantic.Field(None, ge=0)
    max_rise: float | None = pydantic.Field(None, ge=0)

    @pydantic.root_validator(skip_on_failure=True)
    def _can_fail(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values["max_drop"] is None and values["max_rise"] is None:
            raise ValueError("give `max_drop`, `max_rise` or both, as shares: 0.3 is 30%")
        if values["metric"] not in OF_NUMBERS and (values["max_drop"] or 0) > 1:
            raise ValueError("`max_drop` is a share: 0.3 is 30%")
        if values["days_ago"] and values["moving_average"]:
            raise ValueError("give either `days_ago` or `moving_average`")
        return values

    def decide(self, metrics: Metrics) -> tuple[bool, dict[str, Any]]:
        value, find = metrics["value"], moving_average if self.moving_average else days_ago
        days = self.moving_average or self.days_ago or 1
        baselines = find(metrics["past"], metrics["day"], days, zero_counts=self.metric not in OF_TABLE)
        if not baselines:
            return True, {"observed_value": value, "note": "no baseline"}
        passing = [baseline for baseline in baselines if self._allows(baseline, value)]
        baseline = (passing or baselines)[0]
        change = (
            f" ({(value - baseline.value) / abs(baseline.value):+.1%})" if value is not None and baseline.value else ""
        )
        note = f"{figure(value)} against {figure(baseline.value)}, from {baseline.source}{change}"
        return bool(passing), {"observed_value": value, "note": note, "band": self._band(baseline)}

    def says(self, words: Mapping[str, str]) -> str:
        limits = {"drop": self.max_drop, "rise": self.max_rise}
        moves = " or ".join(
            f"{verb} by over {limit * 100:.10g}%" for verb, limit in limits.items() if limit is not None
        )
        earlier = "the day before" if (self.days_ago or 1) == 1 else f"{self.days_ago} days before"
        baseline = f"its {self.moving_average}-day average" if self.moving_average else earlier
        return f"{self.subject} must not {moves} from {baseline}"

    def _band(self, baseline: Baseline) -> tuple[float | None, float | None]:
        low = None if self.max_drop is None else baseline.value - self.max_drop * abs(baseline.value)
        return low, None if self.max_rise is None else baseline.value + self.max_rise * abs(baseline.value)

    def _allows(self, baseline: Baseline, value: float | None) -> bool:
        low, high = self._band(baseline)
        slack = 1e-12 * abs(baseline.value)  # so that exactly 30% is within 30%
        return value is not None and (low is None or value >= low - slack) and (high is None or value <= high + slack)


class ExpectMetricToBeTypical(MetricRule):
    """A metric against what is typical for that weekday, or for a month's start or end. There is no threshold."""

    def decide(self, metrics: Metrics) -> tuple[bool, dict[str, Any]]:
        value = metrics["value"]
        band = typical_band(metrics["past"], metrics["day"], self._least_spread(metrics))
        if band is None:
            note = f"no baseline: too little history, as it needs {SAME_WEEKDAYS_NEEDED} earlier days of this weekday"
            return True, {"observed_value": value, "note": note}
        low = band.low if self.metric in OF_NUMBERS else max(band.low, 0)
        note = f"{figure(value)}, where {figure(low)} to {figure(band.high)} is typical"
        return value is not None and low <= value <= band.high, {
            "observed_value": value,
            "note": note,
            "band": (low, band.high),
        }

    def says(self, words: Mapping[str, str]) -> str:
        return f"{self.subject} must be typical for its weekday"

    def _least_spread(self, metrics: Metrics) -> float:
        """A lower bound for the spread, since a small count or a share can move even if it never has so far."""
        if self.metric == "null_share":
            return max(0.02, 0.3 / max(metrics["rows"], 1))
        return 0.3 if self.metric in ("row_count", "distinct_count") else 0


class ExpectSchemaToBeUnchanged(LayergateExpectation):
    """A column that was added, dropped or retyped since the last published load."""

    def needs(self, domain: Domain) -> Needs:
        columns = {column.name: column.type for column in domain.rows.columns}
        return Needs({"value": known(columns | dict.fromkeys(domain.rows.unloaded, "in the files only"))})

    def decide(self, metrics: Metrics) -> tuple[bool, dict[str, Any]]:
        now, last = metrics["value"], metrics["past"].get(date.min)
        if last is None or last.state == "blocked":
            return True, {"note": "no baseline"}
        changes = schema_changes(last.value, now)
        return not changes, {"observed_value": changes, "note": shown("; ".join(changes) or "unchanged", 400)}

    def says(self, words: Mapping[str, str]) -> str:
        return "the columns must be those of the last published load"
