"""Whether a model is built, fresh and released. `layergate monitor` runs these."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from great_expectations.compatibility import pydantic

from layergate.engine.columns import Kind
from layergate.engine.sql import days_after, instant, quote
from layergate.errors import UserError
from layergate.project.durations import in_words, parse_duration
from layergate.rules.domain import Domain, Measure, known
from layergate.rules.ours.base import Metrics, Needs, Ours

Decision = tuple[bool, dict[str, Any]]


class TimeRule(Ours):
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


class ExpectDataToBeFresh(TimeRule):
    """The newest value of a column against the time of the build. A date stands for the end of its day."""

    column: str

    def needs(self, domain: Domain) -> Needs:
        column, zone = domain.rows.columns[self.column], domain.rows.timezone
        if not (day := column.day(zone)):
            raise UserError(f"It needs dates or timestamps, and `{self.column}` is {column.type}.")
        name = quote(column.name)
        local = {
            Kind.TIMESTAMP: f"{name}::timestamp",
            Kind.TEXT: f"if(len({name}) > 10, try_cast({name} as timestamp), null)",
        }
        local_or_day = f"coalesce({local.get(column.kind, 'null')}, {days_after(day, 1)}::timestamp)"
        moment = name if column.kind is Kind.ZONED else instant(local_or_day, zone)
        built = domain.rows.health.built_at or domain.rows.health.now
        # A placeholder such as 9999-12-31 would keep the table fresh for ever.
        newest = f"max(epoch({moment})) filter ({domain.within} and epoch({moment}) < {built.timestamp()} + 2 * 86400)"
        return Needs({"newest": Measure(newest), "built": known(built)})

    def decide(self, metrics: Metrics) -> Decision:
        if metrics["newest"] is None:
            return False, {"note": "it has no value"}
        age = metrics["built"] - datetime.fromtimestamp(0, UTC) - timedelta(seconds=metrics["newest"])
        return self._judged(age, "the newest was {} old")

    def says(self, words: Mapping[str, str]) -> str:
        return f"the newest {self.column} must be within {self.within} of the build"


class ExpectReleaseToBeFresh(TimeRule):
    """The time since the last release of each product that the model feeds."""

    def decide(self, metrics: Metrics) -> Decision:
        health = metrics["health"]
        if not health.releases:
            raise UserError("No product that this model feeds has `release_to`.")
        if never := [name for name, moment in health.releases.items() if moment is None]:
            return False, {"note": f"{never[0]} has never been released"}
        oldest = min(health.releases, key=health.releases.get)
        success, result = self._judged(health.now - health.releases[oldest], "{} ago")
        return success, result | {"note": f"{oldest} was released {result['note']}"}

    def says(self, words: Mapping[str, str]) -> str:
        return f"it must have been released within {self.within}"


class ExpectBuildToFinish(TimeRule):
    """How long its last build took, or the running one has taken so far."""

    def decide(self, metrics: Metrics) -> Decision:
        duration = metrics["health"].duration
        if metrics["health"].status == "interrupted":
            return False, {"note": "its last build did not finish"}
        return (True, {"note": "no build yet"}) if duration is None else self._judged(duration, "it ran for {}")

    def says(self, words: Mapping[str, str]) -> str:
        return f"its build must finish within {self.within}"


class ExpectBuildToPublish(Ours):
    """Its last build was not blocked, skipped, interrupted or an error."""

    def needs(self, domain: Domain) -> Needs:
        return Needs({"status": known(domain.rows.health.status or "never built")})

    def decide(self, metrics: Metrics) -> Decision:
        return metrics["status"] == "published", {"observed_value": metrics["status"], "note": metrics["status"]}

    def says(self, words: Mapping[str, str]) -> str:
        return "its last build must have published"
