"""`layergate diff`. Nothing that it writes stays."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from layergate.dbt.connection import opened_warehouse
from layergate.dbt.data_tests import TestCompiler
from layergate.dbt.invoke import parse_project
from layergate.dbt.parsed import Parsed
from layergate.errors import Location, UserError
from layergate.gate.disclosure import disclosure_of, unique_columns
from layergate.gate.first_audit import audit_candidate
from layergate.gate.job import Command, History, Job
from layergate.gate.journal import past_of, waivers_by_node
from layergate.gate.loading import audit_changes, with_query
from layergate.gate.quarantine import QUARANTINE
from layergate.gate.report import report
from layergate.gate.results import disclosed_error
from layergate.gate.second_audit import audit_outcome
from layergate.gate.stage import Candidate, Outcome
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import ModelResult
from layergate.partitions.loads import load_of
from layergate.partitions.planner import Request
from layergate.partitions.rules import Waivers
from layergate.project.config import load_config
from layergate.project.nodes import Node
from layergate.project.pii import Withheld
from layergate.project.place import Place
from layergate.review.diff import Diff, compare
from layergate.rules.metrics.domain import sql_column
from layergate.rules.rule import Suite
from layergate.rules.suites.loading import load_suites
from layergate.warehouse.base import QueryError, Warehouse
from layergate.warehouse.statements import statements


def diff_model(place: Place, model: str, key: Sequence[str]) -> tuple[ModelResult, Diff]:
    config = load_config(place.root)
    parsed = parse_project(place, config)
    project, node = parsed.project, parsed.project.named(model)
    if node.kind != "model" or not node.holds_rows:
        raise UserError(f"{model} is a {node.materialized}. diff compares a model with its published table or view.")
    suite = replace(load_suites(project).get(node.id, Suite()), pattern=None)
    withheld = partial(parsed.privacy.withheld, node)
    with Ledger.of(place, config) as ledger:
        past = past_of([] if ledger.database.is_absent() else ledger.history.points(node.id))
        last = ledger.latest().get(node.id)
        has_pii = any(column.pii for other in project.nodes.values() for column in other.columns)
        published = Withheld.of(last.pii) if last else Withheld(everything=has_pii)
        waivers = waivers_by_node(ledger)
    compile_test = TestCompiler(parsed.runtime_config, parsed.manifest, set()).compile_test
    job = Job(
        Command(project, "diff", config.yesterday(), compile_test=compile_test, privacy=parsed.privacy),
        node,
        node.relation,
        withheld,
        suite,
        project.gating.tests.get(node.id, ()),
        History(past, waivers.get(node.id, {})),
        partial(parsed.audit_table, node),
    )
    with opened_warehouse() as warehouse:
        withheld()  # this may compile, which must not happen inside the transaction
        try:
            with parsed.working_copy(warehouse, node) as (header, sql), warehouse.transaction(commit=False):
                if any(each.may_end_transaction for each in statements(f"{header}\n{sql}", warehouse.dialect.name)):
                    problem = "This model ends its transaction, so it cannot be built aside."
                    raise UserError(problem, Location(node.path))
                warehouse.set_up(header)
                return _gated_diff(parsed, warehouse, job, sql, key, published, waivers)
        except QueryError as error:
            why = disclosed_error(error, replace(disclosure_of(job), withheld=withheld() | published))
            raise UserError(
                f"The working copy does not build on its published inputs. {why}", Location(node.path)
            ) from None


def _gated_diff(
    parsed: Parsed, warehouse: Warehouse, job: Job, sql: str, key: Sequence[str], published: Withheld, waivers: Waivers
) -> tuple[ModelResult, Diff]:
    project, node = job.project, job.node
    planner = parsed.planner(warehouse, waivers)
    if node.loads:
        outlook = planner.outlook(node, parsed.template(node), Request(job.business_day), from_scratch=True)
        beside = [
            replace(
                job,
                node=other,
                suite=planner.rules.suites[other.id],
                history=History(waivers=waivers.get(other.id, {})),
            )
            for other in project.current_rows_beside(node)
        ]
        job = job.loading(load_of(warehouse, project, outlook, lambda done: None, is_trial=False), beside)
    if planner.rules.setting_aside(project, node):
        warehouse.create_schema(parsed.audit_table(node, QUARANTINE))
    audit = audit_changes(warehouse, job)
    shown = replace(audit, screening=None) if audit.blocks else audit  # of blocked changes, what they would do
    audit = replace(audit, query=with_query(warehouse, job, shown).query)
    candidate = _stored(warehouse, audit.query.select if audit.query else sql)
    if not audit.blocks:
        audit = audit_candidate(warehouse, job, audit, Candidate(candidate, replaces=True))
    if not audit.blocks:
        audit = audit_outcome(warehouse, job, audit, Outcome(candidate))
    result = report(warehouse, job, audit).result
    columns = warehouse.columns(candidate)
    key = [columns[name].name for name in key] or _own_key(node, job)
    old = node.in_sql if warehouse.exists(node.relation) else None
    disclosure = replace(disclosure_of(job), withheld=job.withheld() | published)
    return result, compare(warehouse, old, candidate, key, disclosure)


def _stored(warehouse: Warehouse, sql: str) -> str:
    return warehouse.create_temp_table(f"select * from (\n{warehouse.raw_sql(sql + chr(10))})")


def _own_key(node: Node, job: Job) -> list[str]:
    keys = [*unique_columns(job.suite.rules, job.tests), list(node.unique_key)]
    return [sql_column(name) or name for name in keys[0]]
