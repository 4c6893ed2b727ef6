"""Joins a node's layer suite, its own suite and the rule of its key into one list."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from layergate.errors import UserError, did_you_mean
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.rules.evaluation.keys import required_key
from layergate.rules.queries import models_read
from layergate.rules.rule import Rule, Suite, default_id


def assemble(project: Project, node: Node, suites: Sequence[Suite]) -> Suite:
    """A later suite's rule replaces an earlier one's of the same id, also where a twin has made its own id longer."""
    rules: dict[str, Rule] = {}
    for suite in suites:
        shared = {rule.shared_id for rule in suite.rules} - {rule.id for rule in suite.rules}
        rules = {i: rule for i, rule in rules.items() if i not in shared} | {rule.id: rule for rule in suite.rules}
    if errors := [error for rule in rules.values() for error in _mistakes(project, node, rule)]:
        raise UserError.of_all(errors)
    is_gated = rules or node.loads or node.id in project.gating.tests
    for key in node.unique_key if is_gated and project.runs_rules else ():
        rule = required_key(key, node)
        twin = rules.get(rule.id)
        if not (twin and _is_strict(twin)):
            rule = replace(rule, id=f"unique_key:{key}") if twin else rule
            rules[rule.id] = rule
    pattern = next((suite.pattern for suite in reversed(suites) if suite.pattern), None)
    return Suite(tuple(rules.values()), pattern, any(rule.series or rule.quarantine for rule in rules.values()))


def _mistakes(project: Project, node: Node, rule: Rule) -> Iterator[UserError]:
    if node.all_columns is not None and rule.type != "expect_column_to_exist":
        for name in rule.columns:
            if name.lower() not in map(str.lower, node.all_columns):
                yield UserError(
                    f"{node.name} has no column `{name}`.{did_you_mean(name, node.all_columns)}", rule.where
                )
    if rule.quarantine and node.materialized not in ("table", "incremental", "external"):
        yield UserError(
            f"{node.name} is a {node.materialized}, which cannot quarantine. Move the rule to a table.", rule.where
        )
    for name, is_model in models_read(rule.expectation):
        names = [other.name for other in project.nodes.values()]
        stored = [a.name for a in project.ancestors(node) if a.holds_rows and not a.files]
        if is_model and name not in names:
            yield UserError(f"There is no model `{name}`.{did_you_mean(name, names)}", rule.where)
        elif name in names and name not in stored:
            fix = f"Add `-- depends_on: {{{{ ref('{name}') }}}}` to the model."
            yield UserError(
                f"This rule reads {name}, so that must be a table or view upstream of {node.name}. {fix}", rule.where
            )


def _is_strict(rule: Rule) -> bool:
    """Whether it blocks on any one failing row."""
    lenient = rule.expectation.mostly != 1 or rule.expectation.row_condition or rule.after_publish
    return rule.severity == "critical" and not lenient and rule.id.lower() == default_id(rule.expectation).lower()
