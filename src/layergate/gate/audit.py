"""What the gate has found so far in one build. Each step returns a new one."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import date
from functools import wraps
from time import perf_counter
from typing import ParamSpec

from layergate.gate.data_tests import TestVerdict
from layergate.gate.evaluator import Evaluator
from layergate.gate.job import Job
from layergate.gate.screening import Screening
from layergate.ledger.records import RuleResult
from layergate.partitions.handover import LoadQuery, MassDelete, MovedInputs, Upserts
from layergate.rules.metrics.domain import Day, Rows
from layergate.rules.rule import Rule
from layergate.rules.verdict import Verdict
from layergate.warehouse.base import Warehouse

Arguments = ParamSpec("Arguments")


@dataclass(frozen=True)
class Audit:
    verdicts: Mapping[Rule, Verdict] = field(default_factory=dict)
    tests: Sequence[TestVerdict] = ()
    early_results: Sequence[tuple[Verdict, RuleResult]] = ()
    """The results of the first audit.

    They are made early because their samples need the candidate, which is dropped.
    """
    upserts: Upserts | None = None
    screening: Screening | None = None
    query: LoadQuery | None = None
    """What a loaded model selects in this build."""
    moved: MovedInputs = field(default_factory=MovedInputs)
    batch: Rows | None = None
    """The candidate's rows, without those that were quarantined."""
    received: str | None = None
    """The candidate's rows, including the quarantined ones. A block keeps these as the rejected batch."""
    replaces: bool = True
    days: Mapping[Day, int] = field(default_factory=dict)
    """The batch's row count for each day."""
    quarantined_by_day: Mapping[date, int] = field(default_factory=dict)
    """For each day, the number of rows that this build quarantines."""
    quarantine: str | None = None
    """SQL for all the model's quarantined rows, which a reconciliation rule needs."""
    unchanged: Set[date] = frozenset()
    """The days that were rebuilt and have exactly the rows that are published."""
    judged_old_rows: Set[str] = frozenset()
    """The ids of the checks that have judged the rows of earlier builds too, because they are new."""
    passed: Sequence[str] = ()
    """The fingerprints of the checks that the whole table has now passed."""
    seconds: float = 0.0

    @property
    def mass_deletes(self) -> Sequence[MassDelete]:
        return self.upserts.mass_deletes if self.upserts else ()

    @property
    def blocks(self) -> bool:
        return any(each.blocks for found in (self.verdicts.values(), self.tests, self.mass_deletes) for each in found)

    def evaluator(self, warehouse: Warehouse, job: Job) -> Evaluator:
        return Evaluator(warehouse, job, self.quarantine, self.unchanged)

    def adding(self, verdicts: Iterable[Verdict]) -> "Audit":
        """Adds verdicts. If a rule already has one, the new verdict replaces it only if the new one failed."""
        known = dict(self.verdicts)
        for verdict in verdicts:
            if verdict.rule.quarantine:  # these rows can no longer be set aside
                verdict = verdict.without_mostly()
            if verdict.rule not in known or not verdict.success:
                known[verdict.rule] = verdict
        return replace(self, verdicts=known)


def timed(step: Callable[Arguments, Audit]) -> Callable[Arguments, Audit]:
    @wraps(step)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Audit:
        started = perf_counter()
        audit = step(*args, **kwargs)
        return replace(audit, seconds=audit.seconds + perf_counter() - started)

    return run
