"""Combines and scores results, and removes data values from an engine's error messages."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from layergate.ledger.records import DeclaredCheck, ModelResult, RuleResult
from layergate.rules.catalogue import DIMENSIONS

_KIND = re.compile(r"(?:^|[.:] )\s*(?!Runtime|Database)((?:[A-Z][A-Za-z]* (?:of )?){0,2}[A-Za-z]*Error) ?[:(]", re.M)
_OF_THE_QUERY = re.compile(r"(Binder|Parser|Catalog|Syntax|TypeMismatch|(Column|Table|Schema|Function)NotFound) ?Error")


def combined(batches: Sequence[ModelResult]) -> ModelResult:
    """Combines the results of a microbatch model's batches into one."""
    rules: dict[str, RuleResult] = {}
    for rule in (rule for batch in batches for rule in batch.rules):
        earlier = rules.get(rule.id, replace(rule, unexpected_count=0, failed_days=()))
        unexpected = None if rule.unexpected_count is None else rule.unexpected_count + (earlier.unexpected_count or 0)
        days = [*earlier.failed_days, *rule.failed_days]
        rules[rule.id] = replace(rule if earlier.success else earlier, unexpected_count=unexpected, failed_days=days)
    return replace(
        next((batch for batch in batches if batch.status != "published"), batches[-1]),
        rules=list(rules.values()),
        rows=sum(batch.rows or 0 for batch in batches),
        first_day=min((batch.first_day for batch in batches if batch.first_day), default=None),
        last_day=max((batch.last_day for batch in batches if batch.last_day), default=None),
        days=[span for batch in batches for span in batch.days],
        passed=(),
        quarantined=sum(batch.quarantined for batch in batches),
        history=[point for batch in batches for point in batch.history],
        gate_seconds=sum(batch.gate_seconds for batch in batches),
    )


@dataclass(frozen=True)
class Score:
    passed: int
    failed: int
    unrun: int
    unjudged: int
    """The number of checks that ran but had no baseline or no rows. They count as neither passed nor failed."""

    @property
    def total(self) -> int:
        return self.passed + self.failed + self.unrun

    @property
    def all(self) -> int:
        return self.total + self.unjudged

    @property
    def asides(self) -> list[str]:
        return [f"{n} {what}" for what, n in {"not run": self.unrun, "not judged": self.unjudged}.items() if n]


def scores(results: Iterable[ModelResult], checks: Sequence[DeclaredCheck]) -> dict[str, Score]:
    """Scores each quality dimension. A check with no result counts too, so skipping a model never raises a score."""
    rules = {(result.node_id, rule.id): rule for result in results for rule in result.rules}
    found = Counter((rule.dimension, rule.success if rule.judged else None) for rule in rules.values())
    unrun = Counter(check.dimension for check in checks if check.key not in rules and not check.result)
    return {name: Score(found[name, True], found[name, False], unrun[name], found[name, None]) for name in DIMENSIONS}


def without_values(message: str) -> str:
    """Reduces an engine's error to its kind, because the rest of the message can quote a `pii` value."""
    kind = _KIND.search(message)
    return f"{kind[1] if kind else 'Error'} (the details are withheld, as they may quote pii values)"


def is_about_the_query(message: str) -> bool:
    """Whether the engine refused the SQL before it read a row. Such an error quotes names, and no values."""
    return _OF_THE_QUERY.match(message) is not None
