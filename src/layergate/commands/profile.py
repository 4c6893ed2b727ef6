"""`layergate profile`."""

from collections.abc import Sequence
from dataclasses import dataclass

from layergate.dbt.connection import opened_warehouse
from layergate.dbt.invoke import parse_project
from layergate.errors import UserError
from layergate.gate.evaluator import Evaluator
from layergate.gate.job import Command, Job
from layergate.project.config import load_config
from layergate.project.place import Place
from layergate.rules.metrics.domain import sql_column
from layergate.rules.profiling.columns import Profile, profile_table
from layergate.rules.profiling.suggesting import Suggestion, suggest
from layergate.rules.rule import Rule, Suite, default_id
from layergate.rules.suites.loading import SUITES_DIR, load_suites, suite_file
from layergate.scaffold.changes import Changes
from layergate.scaffold.suggested import suite_text
from layergate.warehouse.base import QueryError


@dataclass(frozen=True)
class Suggested:
    path: str
    text: str
    is_written: bool
    """It is False where the model has a suite already."""


def profile_model(place: Place, model: str, *, with_suite: bool) -> tuple[Profile, Suggested | None]:
    config = load_config(place.root)
    parsed = parse_project(place, config)
    project, node = parsed.project, parsed.project.named(model)
    if node.files or not node.holds_rows:
        raise UserError(f"{model} has no table of its own. Profile a model that reads it.")
    if with_suite and node.is_exempt:
        raise UserError(f"{model} has `meta: {{gate: false}}`, so it cannot have a suite. Remove that first.")
    with opened_warehouse() as warehouse:
        withheld = parsed.privacy.withheld(node)
        suite = load_suites(project).get(node.id, Suite()) if with_suite else Suite()
        job = Job(Command(project, "profile", config.yesterday()), node, node.relation, lambda: withheld, suite)
        evaluator = Evaluator(warehouse, job)
        try:
            rows = evaluator.rows(node.in_sql)
        except QueryError:
            raise UserError(f"{model} cannot be read. Build it first: dbt build -s +{model}") from None
        profile = profile_table(warehouse, rows, withheld)
        if not with_suite:
            return profile, None
        if not profile.rows:
            raise UserError(f"{model} has no rows to suggest rules from.")
        key = [rows.columns[name].name for sql in node.unique_key if (name := sql_column(sql)) and name in rows.columns]
        day = evaluator.day(rows)
        kept = _passing(evaluator, job, list(suggest(warehouse, rows, profile, key, day)))
    text, existing = suite_text(kept, profile.rows, is_partitioned=day is not None), suite_file(project, node)
    path = existing or f"{SUITES_DIR}/{node.layer}/{node.name}.yml"
    if not existing:
        Changes(project.root).write(path, text)
    return profile, Suggested(path, text, not existing)


def _passing(evaluator: Evaluator, job: Job, suggestions: Sequence[Suggestion]) -> list[Suggestion]:
    """The suggestions that the gate would pass today, and that would not replace a rule which the model has."""
    from layergate.rules.registry import expectation_class  # imports GX

    expectations = [expectation_class(suggestion.type)(**suggestion.kwargs) for suggestion in suggestions]
    rules = [Rule(default_id(expectation), expectation) for expectation in expectations]
    passing = {
        verdict.rule for verdict in evaluator.on_batch(evaluator.rows(job.node.in_sql), rules) if verdict.success
    }
    taken = {rule.id for rule in job.suite.rules}
    return [s for s, rule in zip(suggestions, rules, strict=True) if rule in passing and rule.id not in taken]
