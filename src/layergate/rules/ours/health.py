"""Whether a model is built, fresh and released. `layergate monitor` runs these."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from great_expectations.compatibility import pydantic

from layergate.errors import UserError
from layergate.project.durations import in_words, parse_duration
from layergate.rules.metrics.domain import Domain, Measure, known
from layergate.rules.ours.base import LayergateExpectation, Metrics, Needs
from layergate.rules.quarantined import read_quarantine
from layergate.text import count
from layergate.warehouse.columns import Kind
from layergate.warehouse.sql import days_after, instant, quote

Decision = tuple[bool, dict[str, Any]]


class TimeRule(LayergateExpectation):
    within: str

    @pydantic.validator("within", pre=True)
    def _is_a_duration(cls, written: object) -> str:
        parse_duration(written)
        return str(written)

    def needs(self, domain: Domain) -> Needs:
        return Needs({"health": known(domain.rows.health)})

    def _judged(self, length: timedelta, note: str) -> Decision:
        observed = round(length.total_seconds(), 3)
        return length <= parse_duration(self.within), {
            "observed_value": observed,
            "note": note.format(in_words(length)),
        }


class ExpectModelToBeUpdated(TimeRule):
    """The time since it last published something new. A day model that found no new day was not updated."""

    def decide(self, metrics: Metrics) -> Decision:
        health = metrics["health"]
        if health.updated_at is None:
            return False, {"note": "it has never published"}
        return self._judged(health.now - health.updated_at, "last updated {} ago")

    def says(self, words: Mapping[str, str]) -> str:
        return f"it must have been updated within {self.within}"


def _newest(domain: Domain, name: str, at: datetime) -> Measure:
    """Measures how old the column's newest value was at that time. A date stands for the end of its day."""
    column, zone = domain.rows.columns[name], domain.rows.timezone
    if not (day := column.day(zone)):
        raise UserError(f"It needs dates or timestamps, and `{name}` is {column.type}.")
    value = quote(column.name)
    local = {
        Kind.TIMESTAMP: f"{value}::timestamp",
        Kind.TEXT: f"if(len({value}) > 10, try_cast({value} as timestamp), null)",
    }
    local_or_day = f"coalesce({local.get(column.kind, 'null')}, {days_after(day, 1)}::timestamp)"
    moment = value if column.kind is Kind.ZONED else instant(local_or_day, zone)
    # A placeholder such as 9999-12-31 would keep the table fresh for ever.
    newest = f"max(epoch({moment})) filter ({domain.within} and epoch({moment}) < {at.timestamp()} + 2 * 86400)"
    return Measure(newest, lambda found: None if found is None else timedelta(seconds=at.timestamp() - float(found)))


class ExpectDataToBeFresh(TimeRule):
    """The newest value of a column against the time of the build."""

    column: str

    def needs(self, domain: Domain) -> Needs:
        return Needs({"age": _newest(domain, self.column, domain.rows.health.built_at or domain.rows.health.now)})

    def decide(self, metrics: Metrics) -> Decision:
        if metrics["age"] is None:
            return False, {"note": "it has no value"}
        return self._judged(metrics["age"], "the newest was {} old")

    def says(self, words: Mapping[str, str]) -> str:
        return f"the newest {self.column} must be within {self.within} of the build"


class ExpectReleaseToBeFresh(TimeRule):
    """The time since the last release of each product that the model feeds.

    With a `column`, the age of its newest value in a release. The monitor then judges each release as the rows.
    """

    column: str | None = None

    def needs(self, domain: Domain) -> Needs:
        health = domain.rows.health
        return Needs({"age": _newest(domain, self.column, health.now)} if self.column else {"health": known(health)})

    def decide(self, metrics: Metrics) -> Decision:
        if self.column:
            age = metrics["age"]
            return (False, {"note": "it has no value"}) if age is None else self._judged(age, "the newest is {} old")
        health = metrics["health"]
        if not health.releases:
            raise UserError("No product that this model feeds has `release_to`.")
        if never := [name for name, moment in health.releases.items() if moment is None]:
            return False, {"note": f"{never[0]} has never been released"}
        oldest = min(health.releases, key=health.releases.get)
        success, result = self._judged(health.now - health.releases[oldest], "{} ago")
        return success, result | {"note": f"{oldest} was released {result['note']}"}

    def says(self, words: Mapping[str, str]) -> str:
        if self.column:
            return f"the newest {self.column} in each release must be at most {self.within} old"
        return f"it must have been released within {self.within}"


class ExpectQuarantineToStayWithin(LayergateExpectation):
    """How many rows the model has in quarantine, and how long the oldest has been there."""

    max_rows: int | None = pydantic.Field(None, ge=0)
    max_age: str | None = None

    @pydantic.validator("max_age", pre=True)
    def _is_a_duration(cls, written: object) -> str | None:
        if written is not None:
            parse_duration(written)
        return None if written is None else str(written)

    @pydantic.root_validator(skip_on_failure=True)
    def _can_fail(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values["max_rows"] is None and values["max_age"] is None:
            raise ValueError("give `max_rows`, `max_age` or both")
        if values.get("row_condition"):
            raise ValueError("it judges the whole quarantine, so it takes no `row_condition`")
        return values

    def needs(self, domain: Domain) -> Needs:
        health = domain.rows.health
        return Needs({"held": known(read_quarantine(domain.warehouse, health.quarantine)), "now": known(health.now)})

    def decide(self, metrics: Metrics) -> Decision:
        held = metrics["held"]
        if not held.rows:
            return True, {"observed_value": 0, "note": "no rows"}
        age = metrics["now"] - held.since
        is_large = self.max_rows is not None and held.rows > self.max_rows
        is_old = self.max_age is not None and age > parse_duration(self.max_age)
        note = f"{count(held.rows, 'row')}, the oldest for {in_words(age)}"
        return not (is_large or is_old), {"observed_value": held.rows, "note": note}

    def says(self, words: Mapping[str, str]) -> str:
        limits = [] if self.max_rows is None else [f"more than {count(self.max_rows, 'row')}"]
        limits += [f"a row for over {self.max_age}"] if self.max_age else []
        return f"its quarantine must not hold {' or '.join(limits)}"


class ExpectBuildToFinish(TimeRule):
    """How long its last build took, or the running one has taken so far."""

    def decide(self, metrics: Metrics) -> Decision:
        duration = metrics["health"].duration
        if metrics["health"].status == "interrupted":
            return False, {"note": "its last build did not finish"}
        return (True, {"note": "no build yet"}) if duration is None else self._judged(duration, "it ran for {}")

    def says(self, words: Mapping[str, str]) -> str:
        return f"its build must finish within {self.within}"


class ExpectBuildToPublish(LayergateExpectation):
    """Its last build was not blocked, skipped, interrupted or an error."""

    def needs(self, domain: Domain) -> Needs:
        return Needs({"status": known(domain.rows.health.status or "never built")})

    def decide(self, metrics: Metrics) -> Decision:
        return metrics["status"] == "published", {"observed_value": metrics["status"], "note": metrics["status"]}

    def says(self, words: Mapping[str, str]) -> str:
        return "its last build must have published"
