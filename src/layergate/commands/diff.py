"""`layergate diff`. Nothing that it writes stays."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from layergate.days.load import DayLoad
from layergate.days.plan import Request
from layergate.days.planning import file_source, plan_days
from layergate.days.slots import with_columns
from layergate.dbt.connection import opened_warehouse
from layergate.dbt.invoke import parse_project
from layergate.dbt.parsed import Parsed
from layergate.engine.duck import DuckDB
from layergate.engine.warehouse import QueryError, Warehouse
from layergate.errors import Location, UserError
from layergate.gate.audit import Audit, Blocked
from layergate.gate.job import Job
from layergate.gate.journal import past_of, waivers_by_node
from layergate.gate.landed import files_result
from layergate.gate.quarantine import QUARANTINE
from layergate.gate.results import why_not_run
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import ModelResult
from layergate.project.config import load_config
from layergate.project.nodes import Node
from layergate.project.pii import Withheld
from layergate.project.place import Place
from layergate.review.diff import Diff, compare
from layergate.rules.domain import sql_column
from layergate.rules.rule import Suite
from layergate.rules.suites import load_suites


def diff_model(place: Place, model: str, key: Sequence[str]) -> tuple[ModelResult, Diff]:
    config = load_config(place.root)
    parsed = parse_project(place, config)
    project, node = parsed.project, parsed.project.named(model)
    if node.kind != "model" or not node.holds_rows:
        raise UserError(f"{model} is a {node.materialized}. diff compares a model with its published table or view.")
    suite = replace(load_suites(project).get(node.id, Suite()), pattern=None)
    withheld = partial(parsed.privacy.withheld, node)
    with Ledger(place.root, config, place.target_name()) as ledger:
        past = past_of([] if ledger.database.is_absent() else ledger.history.points(node.id))
        last = ledger.latest().get(node.id)
        has_pii = any(column.pii for other in project.nodes.values() for column in other.columns)
        published = Withheld.of(last.pii) if last else Withheld(everything=has_pii)
        waivers = waivers_by_node(ledger).get(node.id, {})
    job = Job(
        project,
        node,
        suite,
        node.relation,
        withheld,
        "diff",
        config.yesterday(),
        past,
        waivers,
        partial(parsed.audit_table, node),
    )
    with opened_warehouse() as warehouse:
        withheld()  # this may compile, which must not happen inside the transaction
        try:
            with parsed.working_copy(warehouse, node) as (header, sql), warehouse.transaction(commit=False):
                if isinstance(warehouse, DuckDB):
                    if warehouse.commits(f"{header}\n{sql}"):
                        raise UserError(
                            "This model ends its transaction, so it cannot be built aside.", Location(node.path)
                        )
                    warehouse.run(f"{header}\n;select 1")
                return _gated_diff(parsed, warehouse, job, sql, key, published)
        except QueryError as error:
            why = why_not_run(error, withheld() | published)
            raise UserError(
                f"The working copy does not build on its published inputs. {why}", Location(node.path)
            ) from None


def _gated_diff(
    parsed: Parsed, warehouse: Warehouse, job: Job, sql: str, key: Sequence[str], published: Withheld
) -> tuple[ModelResult, Diff]:
    project, node, landed = job.project, job.node, []
    if source := file_source(project, node):
        load = DayLoad(
            warehouse, project, node, plan_days(warehouse, project, node, Request(job.business_day, full_refresh=True))
        )
        load.land(source, lambda done, total: None)
        sql = load.filled(sql)
        landed = [files_result(source, load.plan.problems, job.withheld())] if project.reads_files else []
    if any(rule.quarantine for rule in job.rules):
        warehouse.create_schema(parsed.audit_table(node, QUARANTINE))
    candidate, audit = (
        warehouse.keep(f"select * from (\n{warehouse.verbatim(with_columns(warehouse, sql) + chr(10))})"),
        Audit(warehouse, job),
    )
    with suppress(Blocked):
        audit.candidate(candidate, replaces=True)
    result = audit.result()
    rules = [*landed, *result.rules]
    result = replace(result, rules=rules, status="blocked" if any(rule.blocks for rule in rules) else "published")
    columns = warehouse.columns(candidate)
    key = [columns[name].name for name in key] or _own_key(node, job.suite)
    return result, compare(
        warehouse, node.in_sql if warehouse.exists(node.relation) else None, candidate, key, job.withheld() | published
    )


def _own_key(node: Node, suite: Suite) -> list[str]:
    keys = [*(rule.columns for rule in suite.rules if rule.judges == "unique"), list(node.unique_key)]
    return [sql_column(name) or name for name in keys[0]]
