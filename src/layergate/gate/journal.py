"""One build's entries in the ledger, written as its models start and finish."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Any

from layergate.errors import Unreachable
from layergate.ledger.database import LedgerError
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import DeclaredCheck, Entry, HistoryPoint, ModelResult, RuleResult, now
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.rules.history.baselines import Point


class Journal:
    def __init__(self, project: Project, ledger: Ledger, warn: Callable[[str], None]) -> None:
        self._project = project
        self._ledger = ledger
        self._warn = warn
        self.last = ledger.latest()
        self._behind = {node_id for node_id, result in self.last.items() if _is_behind(result)}
        self._started: dict[str, datetime] = {}
        self.recorded: dict[str, ModelResult] = {}
        self.revoked = ledger.history.revocations()  # Read these before the waivers, so that no waiver appears in both.
        self.waivers = waivers_by_node(ledger)
        self.finished: set[str] = set()
        """The nodes that this build has recorded, even if another has built them since."""
        self._caught_up_to: int | None = None
        self.run_id = 0
        self._is_trial = False
        self.is_incomplete = False

    def open(self, invocation_id: str, command: str, business_day: date, *, is_trial: bool) -> None:
        self._is_trial = is_trial
        nodes = self._project.by_layer(self._project.nodes.values())
        entries = [Entry(node.id, node.name, node.layer, self._project.level(node)) for node in nodes]
        self.run_id = self._ledger.start_run(invocation_id, command, business_day, entries, is_trial=is_trial)

    def catch_up(self) -> None:
        """Learns what other processes have built since this one began. Their results take the place of its own."""
        if not self.is_incomplete:
            self._caught_up_to = self._ledger.timeline.last_result()
            self.last = self._ledger.latest()
            self.recorded = {
                i: own for i, own in self.recorded.items() if self.last.get(i, own).started_at == own.started_at
            }

    def is_behind_on(self, nodes: Iterable[Node]) -> bool:
        """Whether another process has built one of these since `catch_up`."""
        newer = self._ledger.timeline.recorded_after(self._caught_up_to) if self._caught_up_to is not None else ()
        return any(node.id in newer for node in nodes)

    def add_history(self, node: Node, points: Sequence[HistoryPoint]) -> None:
        def write(_: int, found: Sequence[HistoryPoint]) -> None:
            with self._ledger.database.transaction(write=True) as db:
                self._ledger.history.write(db, node.id, found)

        self._write(write, points)

    def start(self, node: Node) -> None:
        """Records the node as interrupted. That entry remains if the build dies before the node finishes."""
        self._started[node.id] = now()
        last = self.last.get(node.id) or ModelResult(node.id, "interrupted")
        begun = ModelResult(node.id, "interrupted", pii=last.pii, complete_before=last.complete_before)
        self._write(self._ledger.record, begun)

    def record(self, result: ModelResult) -> None:
        result = self._with_earlier_verdicts(result)
        result = replace(
            result, started_at=self._started.get(result.node_id) or now(), finished_at=now(), is_sample=self._is_trial
        )
        self.last[result.node_id] = self.recorded[result.node_id] = result
        self.finished.add(result.node_id)
        (self._behind.add if _is_behind(result) else self._behind.discard)(result.node_id)
        self._write(self._ledger.record, result)

    def _with_earlier_verdicts(self, result: ModelResult) -> ModelResult:
        """Keeps the previous result of each rule that had no new rows to judge, so a rerun clears no warning.

        Nor does a backfill of days before those that the warning is about.
        """
        last = self.last.get(result.node_id)
        earlier = {rule.id: rule for rule in last.rules} if last and last.status == "published" else {}

        def stands(before: RuleResult, rule: RuleResult) -> bool:
            is_later = result.last_day and before.failed_days and str(result.last_day) < min(before.failed_days)
            return rule.skipped or bool(is_later and before.warns and rule.success and rule.sentence == before.sentence)

        rules = [
            replace(earlier[rule.id], skipped=True) if rule.id in earlier and stands(earlier[rule.id], rule) else rule
            for rule in result.rules
        ]
        return replace(result, rules=rules)

    def history(self, node: Node) -> list[HistoryPoint]:
        return [] if self._ledger.database.is_absent() else list(self._ledger.history.points(node.id))

    def stale_from(self, node: Node) -> list[str]:
        """Names the upstream models whose last build did not publish, and so left this model's inputs stale."""
        causes: list[str] = []
        for parent in self._project.inputs(node) if self._behind else ():
            if parent.id in self._behind:
                last = self.last[parent.id]
                causes += last.stale_from if last.status == "published" else [parent.name]
        return list(dict.fromkeys(causes))

    def declare(self, checks: Sequence[DeclaredCheck], results: dict[tuple[str, str], RuleResult | None]) -> None:
        self._write(lambda _, found: self._ledger.declared.replace(checks, found), results)

    def close(self, status: str) -> None:
        self._write(self._ledger.finish_run, status)

    def _write(self, write: Callable[[int, Any], None], value: object) -> None:
        """Writes to the ledger.

        A failure does not fail the build, but it stops further writes, each of which could wait for a lock.
        """
        if self.is_incomplete:
            return
        try:
            if self._ledger.database.is_absent():
                raise LedgerError(f"The ledger {self._ledger.database.file} was deleted during this build.")
            write(self.run_id, value)
        except (LedgerError, Unreachable) as error:
            if not self.is_incomplete:
                self._warn(f"{error} The gates still hold, but this build's record is incomplete.")
            self.is_incomplete = True


def waivers_by_node(ledger: Ledger) -> dict[str, dict[str, dict[date, str]]]:
    """Returns the reason for each waiver, by node, rule and day."""
    found: dict[str, dict[str, dict[date, str]]] = {}
    for waiver in ledger.history.waivers():
        found.setdefault(waiver.node_id, {}).setdefault(waiver.rule_id, {})[waiver.day] = waiver.reason
    return found


def past_of(points: Iterable[HistoryPoint]) -> dict[str, dict[date, Point]]:
    past: dict[str, dict[date, Point]] = {}
    for point in points:
        past.setdefault(point.series, {})[point.day] = Point(point.value, point.state)
    return past


def _is_behind(result: ModelResult) -> bool:
    return result.status != "published" or bool(result.stale_from)
