"""Review rules on whether checks are placed where they protect the important models."""

from collections.abc import Iterator
from functools import lru_cache

from layergate.gate.account import can_block
from layergate.gate.data_tests import AS_RULES
from layergate.lineage.models import Lineage, ParsedModel
from layergate.project.nodes import Node
from layergate.review.findings import Issue, mention, rule, start_of
from layergate.rules.rule import Rule, Suite
from layergate.text import some

COVERED_LEVELS = ("A1", "A2")
GATED_SHARE = 0.9
CLASSES_NEEDED = 4


def rules_of(lineage: Lineage, node: Node) -> list[Rule]:
    return [own for own in lineage.suites.get(node.id, Suite()).rules if not own.after_publish]


@lru_cache(maxsize=1)
def count_gated(lineage: Lineage) -> tuple[int, int]:
    """How many A1 and A2 models have rules, and how many there are."""
    project = lineage.project
    nodes = [
        n for n in project.nodes.values() if n.kind == "model" and n.holds_rows and project.level(n) in COVERED_LEVELS
    ]
    return sum(bool(rules_of(lineage, node) or node.id in project.gating.tests) for node in nodes), len(nodes)


@rule("coverage", "governance")
def coverage(model: ParsedModel, lineage: Lineage) -> Iterator[Issue]:
    """Over 90% of A1 and A2 models should be gated, each with more than three classes of rule."""
    node, level = model.node, lineage.project.level(model.node)
    if node.kind != "model" or not node.holds_rows or level not in COVERED_LEVELS:
        return
    classes = {own.base_type or own.type for own in rules_of(lineage, node)}
    classes |= {AS_RULES.get(test.kind, test.kind) for test in lineage.project.gating.tests.get(node.id, ())}
    gated, important = count_gated(lineage)
    if not classes and gated <= GATED_SHARE * important:
        suggest = f"has no rules. Start with: layergate profile {node.name} --suggest"
        exempt = "is not audited. Remove its `meta: {gate: false}`."
        yield start_of(model), f"It is {level} and {exempt if node.is_exempt else suggest}"
    elif 0 < len(classes) < CLASSES_NEEDED:
        yield (
            start_of(model),
            f"It is {level}, so give it rules of at least {CLASSES_NEEDED} types. It has {len(classes)}.",
        )


@rule("unguarded-view", "governance")
def unguarded_view(model: ParsedModel, lineage: Lineage) -> Iterator[Issue]:
    """A critical rule cannot hold back the rows of a view."""
    project, node = lineage.project, model.node
    if not can_block(project, node, lineage.suites.get(node.id, Suite())):
        return
    if node.materialized == "view":
        exposed = [node]
        for view in exposed:  # grows as it is walked
            exposed += [
                c for c in project.children(view) if c.materialized in ("view", "ephemeral") and c not in exposed
            ]
        if readers := [
            product.name for product in project.products if any(view.id in product.parents for view in exposed)
        ]:
            yield (
                mention(model, "view"),
                f"{some(readers)} reads this view, whose checks hold no row back. "
                "Make it a table, or put `views: store` in layergate.yml.",
            )


@rule("late-rule", "governance")
def late_rule(model: ParsedModel, lineage: Lineage) -> Iterator[Issue]:
    """A rule far downstream lets a bad value into every table before it, and into their other readers."""
    for own in rules_of(lineage, model.node):
        is_movable = own.judges == "rows" and len(own.columns) == 1 and own.base_type.startswith("expect_column_value")
        if not is_movable or own.is_shared or own.quarantine or own.expectation.row_condition or not own.where:
            continue
        chain = list(_unchanged_in(model, lineage, own.columns[0].strip('"').lower()))
        is_held = any(
            other.base_type == own.base_type and [name.strip('"').lower() for name in other.columns] == [column]
            for node, column in chain
            for other in rules_of(lineage, node)
        )
        holders = [
            (node, column)
            for node, column in chain
            if node.kind == "model" and node.materialized not in ("view", "ephemeral")
        ]
        holders = [(node, column) for node, column in holders if not lineage.project.is_raw(node)]
        if holders and not is_held and own.base_type != "expect_column_values_to_exist_in":
            node, column = holders[-1]
            yield own.where, f"`{own.columns[0]}` comes unchanged from {node.name}.{column}. Put this rule there."


def _unchanged_in(model: ParsedModel, lineage: Lineage, column: str) -> Iterator[tuple[Node, str]]:
    """Follows a column upstream while it is unchanged and no row is filtered out.

    Before a filter, the rule need not hold.
    """
    while model.shape.keeps_rows:
        value = model.shape.listed(column) or model.shape.unlisted(column)
        if not value.same or value.same[0] not in lineage.project.nodes:
            return
        node, column = lineage.project.nodes[value.same[0]], value.same[1]
        yield node, column
        model = lineage[node]
