"""Describes a problem as an incident: its cause, and who is affected.

Offending rows are left out, because alerts go to outside services.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from datetime import date

from layergate.ledger.records import DeclaredCheck, Incident, ModelResult, RuleResult
from layergate.project.graph import Project
from layergate.project.nodes import NO_LEVEL, Node, Product, by_level
from layergate.text import some

LISTED = 30


@dataclass(frozen=True)
class Audience:
    products: Sequence[Product]
    levels: Sequence[str]
    owners: Sequence[str]

    def lines(self) -> list[str]:
        products = [f"{p.name} ({p.level}{f', due {p.deadline}' if p.deadline else ''})" for p in self.products]
        named = {"Products": products, "Owners": self.owners}
        return [f"{label}: {some(names, LISTED)}" for label, names in named.items() if names]


def audience(project: Project, nodes: Sequence[Node], products: Sequence[Product] | None = None) -> Audience:
    """Who is affected by these nodes. `products` defaults to every product downstream of them."""
    if products is None:
        products = by_level(product for node in nodes for product in project.products_of(node))
    levels = {*map(project.level, nodes), *(product.level for product in products)}
    owners = [*(node.owner for node in nodes), *(product.owner for product in products)]
    return Audience(products, sorted(levels) or [NO_LEVEL], list(dict.fromkeys(filter(None, owners))))


def problem(
    key: str, kind: str, subject: str, title: str, lines: Sequence[str], who: Audience, rules: Sequence[str] = ()
) -> Incident:
    body, products = "\n".join([*lines, *who.lines()]), [product.name for product in who.products]
    return Incident(key, kind, subject, title, body, who.levels, who.owners, products, sorted(rules))


def rule_lines(rules: Sequence[RuleResult]) -> list[str]:
    return [f"{rule.sentence}: {_dated_detail(rule)} ({rule.location})" for rule in rules[:LISTED]]


def _dated_detail(rule: RuleResult) -> str:
    is_dated = all(day in rule.detail for day in rule.failed_days[:3])
    return rule.detail if is_dated else f"{rule.detail} on {some(rule.failed_days, 3)}"


def skipped_below(project: Project, nodes: Sequence[Node], results: Mapping[str, ModelResult]) -> list[Node]:
    return [node for node in project.downstream(nodes) if node.id in results and is_skipped(results[node.id])]


def skipped_lines(skipped: Sequence[Node]) -> list[str]:
    return [f"Skipped: {some([node.name for node in skipped], LISTED)}"] if skipped else []


def of_build(
    project: Project,
    results: Mapping[str, ModelResult],
    restated: Mapping[str, Set[date]],
    test_warnings: Sequence[DeclaredCheck] = (),
) -> Iterator[Incident]:
    """Yields one incident for each root cause.

    `restated` has the old days that were judged again though their input is the same. `test_warnings` are the dbt
    tests that warned outside the gate.
    """
    warnings: dict[str, list[RuleResult]] = defaultdict(list)
    for node_id, result in results.items():
        node = project.nodes[node_id]
        name = f"{node.name} ({project.level(node)})"
        if result.status in ("blocked", "error") and not is_skipped(result):
            rules, skipped = [rule for rule in result.rules if rule.blocks], skipped_below(project, [node], results)
            steps = re.search(r"^  Next +(.*)", result.message, re.M | re.S)
            lines = [*(rule_lines(rules) or [result.message[:1000]]), *skipped_lines(skipped)]
            lines += [" ".join(steps[1].split())] if steps else []
            kind, word = ("block", "BLOCKED") if result.status == "blocked" else ("error", "FAILED")
            who = audience(project, [node, *skipped])
            yield problem(
                f"model:{node_id}", kind, node.name, f"{word} {name}", lines, who, [rule.id for rule in rules]
            )
        elif result.status == "published" and (rules := _new_warnings(result, restated.get(node_id, set()))):
            warnings[node_id] += rules
    for check in test_warnings:
        assert check.result
        if check.node_id in project.nodes:
            warnings[check.node_id].append(check.result)
        else:
            yield _warning(check.test_id, check.name, check.name, [check.result], audience(project, []))
    for node_id, rules in warnings.items():
        node = project.nodes[node_id]
        yield _warning(node_id, node.name, f"{node.name} ({project.level(node)})", rules, audience(project, [node]))


def _warning(subject_id: str, subject: str, name: str, rules: Sequence[RuleResult], who: Audience) -> Incident:
    ids = [rule.id for rule in rules]
    found = problem(f"warning:{subject_id}", "warning", subject, f"WARNING {name}", rule_lines(rules), who, ids)
    return replace(found, days=sorted({day for rule in rules for day in rule.failed_days}))


def days_still_bad(incident: Incident, result: ModelResult, *, is_whole: bool) -> list[str]:
    """The days of a warning, after a build that has published the model whole or has written `result.days`."""
    written = [(first, last) for first, last in result.days]
    left = (day for day in incident.days if not (is_whole or any(first <= day <= last for first, last in written)))
    return sorted({*left, *(day for rule in result.rules if rule.warns for day in rule.failed_days)})


def still_warns(incident: Incident, result: ModelResult) -> bool:
    """A warning about old days opens no incident, but it keeps an existing incident of the same rule open."""
    return any(rule.warns and rule.id in incident.rules for rule in result.rules)


def _new_warnings(result: ModelResult, restated: Set[date]) -> list[RuleResult]:
    """A skipped rule only repeats an earlier build's verdict."""
    old = set(map(str, restated))
    warnings = [rule for rule in result.rules if rule.warns and not rule.skipped]
    return [rule for rule in warnings if not (rule.failed_days and old.issuperset(rule.failed_days))]


def is_skipped(result: ModelResult) -> bool:
    """A model whose source failed is blocked by no rule of its own, so it counts as skipped."""
    return result.status == "skipped" or (result.status == "blocked" and not result.rules)
