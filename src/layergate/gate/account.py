"""Every rule and test that a user wrote, with the reason for each that cannot hold a row back."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from layergate.gate.data_test_results import dimension_of
from layergate.gate.data_tests import test_ids
from layergate.ledger.records import DeclaredCheck
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.rules.evaluation.keys import is_implicit
from layergate.rules.rule import Rule, Suite
from layergate.text import count, some

ON_A_VIEW, ONLY_WARNS = "a view stores no rows", "the severity only warns"


@dataclass(frozen=True)
class Account:
    checks: Sequence[DeclaredCheck]

    @property
    def holding(self) -> int:
        return sum(not check.why_not for check in self.checks)

    @property
    def others(self) -> dict[str, list[DeclaredCheck]]:
        """Groups the checks that cannot hold rows back by their reason, with the commonest reason first."""
        found = defaultdict(list)
        for check in self.checks:
            if check.why_not:
                found[check.why_not].append(check)
        return dict(sorted(found.items(), key=lambda item: -len(item[1])))

    @property
    def headline(self) -> str:
        return f"Tests and rules that hold rows back: {self.holding:,} of {len(self.checks):,}"

    def reasons(self) -> list[str]:
        return [
            f"{count(len(checks), 'check')} {'does' if len(checks) == 1 else 'do'} not, because {reason}: "
            + some([check.name for check in checks])
            for reason, checks in self.others.items()
        ]

    def lines(self) -> list[str]:
        return [self.headline, *(f"  {reason}" for reason in self.reasons())] if self.checks else []


def declared_checks(project: Project, suites: Mapping[str, Suite]) -> list[DeclaredCheck]:
    rules = (
        DeclaredCheck(node.id, rule.id, f"{node.name}:{rule.id}", _why_not(node, rule), dimension=rule.dimension)
        for node, suite in ((project.nodes[node_id], suite) for node_id, suite in suites.items())
        for rule in suite.rules
        if not is_implicit(rule)
    )
    return [*rules, *_of_tests(project, suites)]


def can_block(project: Project, node: Node, suite: Suite) -> bool:
    """Whether a test or a critical rule can fail the node's build."""
    return node.id in project.gating.tests or any(r.severity == "critical" and not r.after_publish for r in suite.rules)


def _why_not(node: Node, rule: Rule) -> str:
    if rule.severity != "critical":
        return ONLY_WARNS
    if rule.after_publish:
        return "the monitor runs it, after publishing"
    return ON_A_VIEW if node.materialized == "view" else ""


def _of_tests(project: Project, suites: Mapping[str, Suite]) -> Iterator[DeclaredCheck]:
    for node_id, tests in project.gating.tests.items():
        why_not = ON_A_VIEW if project.nodes[node_id].materialized == "view" else ""
        for test, check_id in test_ids(tests, suites.get(node_id, Suite()).rules).items():
            yield DeclaredCheck(node_id, check_id, test.name, why_not, test.id, dimension=dimension_of(test))
    for test in project.tests:
        if why_not := project.gating.why_not.get(test.id, ""):
            node_id = test.declared_on or max(test.parents, default="")
            yield DeclaredCheck(node_id, test.id, test.name, why_not, test.id, dimension=dimension_of(test))
