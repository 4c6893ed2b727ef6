"""One gated invocation: the project's checks, and what has happened to each node so far. It knows nothing of dbt."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property, partial
from typing import TYPE_CHECKING

from layergate.gate import message
from layergate.gate.account import declared_checks
from layergate.gate.data_test_results import published_result
from layergate.gate.data_tests import TestVerdict
from layergate.gate.job import Command, History, Job
from layergate.gate.journal import Journal, past_of
from layergate.gate.outcomes import combined, without_values
from layergate.gate.report import Report
from layergate.ledger.records import DeclaredCheck, ModelResult, RuleResult, Status
from layergate.lineage.privacy import Privacy
from layergate.partitions.rules import ProjectRules
from layergate.project.data_tests import DataTest
from layergate.project.nodes import Node
from layergate.project.pii import Withheld
from layergate.rules.rule import Suite
from layergate.text import without_secrets

if TYPE_CHECKING:
    from layergate.partitions.load import Load


class Run:
    def __init__(self, command: Command, rules: ProjectRules, privacy: Privacy, journal: Journal) -> None:
        self.command, self.project, self.rules = command, command.project, rules
        self.privacy, self.journal = privacy, journal
        self.loads: dict[str, Load] = {}
        """The load of each model with layer macros that has been planned so far, by node id."""
        self.tests: dict[str, TestVerdict] = {}
        """The gate's verdicts by test id, so that dbt need not run those tests again."""
        self.blocking_tests: list[str] = []
        """The ids of the tests that have blocked a node."""
        self.unloaded: dict[str, Sequence[str]] = {}
        """For each source id, the columns that are in its files but are not declared."""
        self._outside: dict[tuple[str, str], RuleResult | None] = {}
        """The results of checks on published tables, by node and check. None means that the gate's result applies."""
        self._results: dict[str, list[ModelResult]] = defaultdict(list)
        """The results by node id. Most nodes have one, and a microbatch model has one for each batch."""

    @cached_property
    def _declared(self) -> list[DeclaredCheck]:
        return declared_checks(self.project, self.rules.suites)

    @cached_property
    def _tested(self) -> dict[str | None, DeclaredCheck]:
        return {check.test_id: check for check in self._declared}

    def gates(self, node_id: str) -> bool:
        return node_id in self.rules.suites

    def job(self, node: Node) -> Job:
        suite, last = self.rules.suites.get(node.id, Suite()), self.journal.last.get(node.id)
        points = self.journal.history(node) if suite.prepares and any(rule.series for rule in suite.rules) else []
        points += [point for batch in self._results.get(node.id, ()) for point in batch.history]
        is_revoked = any(waiver.node_id == node.id for waiver in self.journal.revoked)
        passed = set(last.passed if last and not is_revoked else ())
        return Job(
            self.command,
            node,
            node.relation,
            partial(self.privacy.withheld, node),
            suite,
            self.project.gating.tests.get(node.id, ()),
            History(past_of(points), self.journal.waivers.get(node.id, {}), passed),
        )

    def add(self, node: Node, report: Report) -> None:
        """Stores a node's report.

        The tests of a microbatch model have seen only its batches, so dbt still runs those that passed on the whole
        table.
        """
        self._results[node.id].append(report.result)
        known = (verdict for verdict in report.tests if verdict.fails or not (node.is_microbatch or verdict.error))
        self.tests |= {verdict.test.id: verdict for verdict in known}
        self.blocking_tests += [verdict.test.id for verdict in report.tests if verdict.blocks and verdict.compiled]

    def result(self, node: Node) -> ModelResult | None:
        results = self._results.get(node.id)
        return None if not results else results[0] if len(results) == 1 else combined(results)

    def summary(self, node: Node, said: str) -> str:
        """Returns the text that follows OK for a published node. `said` is what dbt would print there."""
        result = self.result(node)
        if result is None:
            return said
        said = message.days_written(result) if node.loads else said
        return said if all(rule.skipped for rule in result.rules) else f"{said}, {message.passed(result)}"

    def warnings(self, node: Node) -> Iterator[str]:
        """Yields the notes and warnings to print for a node that was published."""
        result = self.result(node)
        if result and result.notes:
            yield message.noted(node, result.notes)
        if result and any(rule.warns and not rule.skipped for rule in result.rules):
            yield message.warned(self.project, node, result)
        if causes := self.journal.stale_from(node):
            yield message.stale(node, causes)

    def finish(self, node: Node, status: Status, said: str) -> None:
        """Records a node's final result in the ledger. `status` and `said` are dbt's status and message."""
        if node.id in self.journal.finished:
            return
        result, last = self.result(node) or ModelResult(node.id, status), self.journal.last.get(node.id)
        if result.status == "published" or not result.message:  # the gate did not stop it
            said = without_secrets(said) if status == "error" else ""
            is_private = said and self.privacy.withheld(node) and "Compilation Error" not in said
            history = result.history if status == "published" else ()
            result = replace(
                result, history=history, status=status, message=without_values(said) if is_private else said
            )
        keeps_rows = status != "published" or node.materialized in ("incremental", "snapshot")
        pii = Withheld.of(last.pii if last and keeps_rows else ())
        is_unchanged = last is not None and result.status in ("blocked", "skipped")
        self.journal.record(
            replace(
                result,
                pii=(pii | self.privacy.withheld(node) if status != "skipped" else pii).listed,
                passed=last.passed if last and is_unchanged else result.passed if status == "published" else (),
                complete_before=(last if last and status != "published" else result).complete_before,
                stale_from=self.journal.stale_from(node) if status == "published" else (),
            )
        )

    def finish_test(self, test: DataTest, status: str, failures: int | None) -> None:
        """Stores dbt's result of a test that has run."""
        check = self._tested[test.id]
        at_gate = test.id in self.tests and check.node_id in self._results
        self._outside[check.key] = None if at_gate else published_result(check, test, status, failures)

    def finish_suite(self, node: Node, results: Sequence[RuleResult]) -> None:
        """Stores the results of a suite that has run on the published table."""
        self._outside |= {(node.id, result.id): result for result in results}

    @property
    def test_warnings(self) -> list[DeclaredCheck]:
        """The tests that gate nothing and have warned in this invocation, each with its result."""
        outside = (self._tested[test_id] for test_id in self.project.gating.why_not)
        found = ((check, self._outside.get(check.key)) for check in outside)
        return [replace(check, result=result) for check, result in found if result and result.warns]

    def save_checks(self) -> None:
        self.journal.declare(self._declared, self._outside)

    @property
    def restated(self) -> dict[str, set[date]]:
        """For each node id, the old days that were rebuilt or audited again though their own input is unchanged."""
        audited = {key: load.plan.kept if load.outlook.rules.to_audit else () for key, load in self.loads.items()}
        return {key: {*load.restated, *audited[key]} for key, load in self.loads.items()}
