"""`layergate diff`. Nothing that it writes stays."""

from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path

from layergate.dbt.connection import opened_warehouse
from layergate.dbt.data_tests import TestCompiler
from layergate.dbt.invoke import parse_project, selected_ids, state_folder, tables_in_state
from layergate.dbt.parsed import Parsed
from layergate.errors import Location, UserError
from layergate.gate.disclosure import Disclosure, disclosure_of, unique_columns
from layergate.gate.first_audit import audit_candidate
from layergate.gate.job import Command, History, Job
from layergate.gate.journal import past_of, waivers_by_node
from layergate.gate.loading import audit_changes, with_query
from layergate.gate.quarantine import QUARANTINE
from layergate.gate.report import REJECTED, report
from layergate.gate.results import disclosed_error
from layergate.gate.second_audit import audit_outcome
from layergate.gate.stage import Candidate, Outcome
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import ModelResult
from layergate.partitions.loads import load_of
from layergate.partitions.planner import Request
from layergate.partitions.sql.template import Template
from layergate.project.config import load_config
from layergate.project.nodes import Node, Product, Relation, by_level
from layergate.project.pii import Withheld
from layergate.project.place import Place
from layergate.review.diff import Diff, compare
from layergate.review.kept_days import KeptDays, as_if_built
from layergate.rules.metrics.domain import sql_column
from layergate.rules.rule import Suite
from layergate.text import digest, some
from layergate.warehouse.base import QueryError, Warehouse
from layergate.warehouse.sql import table
from layergate.warehouse.statements import statements

_NO_HISTORY = "Its first changes have expired, so it cannot be built from scratch. Its readers get the published table."
_INCREMENTAL = "It is incremental, so a build may make less of this change. `--full-refresh` makes all of it."


@dataclass(frozen=True)
class ModelDiff:
    node: Node
    result: ModelResult | None = None
    """It is None if the model was not built."""
    diff: Diff | None = None
    closed: Diff | None = None
    """What would change on its closed days, if anything. `diff` leaves those out."""
    closed_days: Set[date] = frozenset()
    notes: Sequence[str] = ()
    error: UserError | None = None

    @property
    def passes(self) -> bool:
        return not self.error and (self.result is None or self.result.status == "published")

    @property
    def differs(self) -> bool:
        return self.diff is not None and not self.diff.is_empty


def diff_models(
    place: Place, model: str | None, selecting: Sequence[str], key: Sequence[str], state: Path | None
) -> tuple[list[ModelDiff], list[Product]]:
    """Of the one `model`, or else of dbt's selection. Also returns the products that would change, or be held up."""
    config, folder = load_config(place.root), state and state_folder(state)
    parsed = parse_project(place, config)
    if model and not ((node := parsed.project.named(model)).kind in ("model", "seed") and node.holds_rows):
        raise UserError(f"{model} is a {node.materialized}. diff compares a model with its published table or view.")
    flags = [*selecting, *(["--state", str(folder)] if folder else [])]
    selected = selected_ids(place, flags, parsed) if flags else set()
    chosen = [node] if model else [n for n in parsed.project.in_order() if n.id in selected and n.kind != "source"]
    chosen = [each for each in chosen if each.holds_rows]
    if parsed.engine.is_absent and (folder or len(chosen) > 1):
        with parsed.engine.locked():  # which creates it
            pass
    with Ledger.of(place, config) as ledger, ExitStack() as stack:
        if len(chosen) > 1:
            stack.enter_context(ledger.locks.diffing())
        warehouse = stack.enter_context(opened_warehouse())
        audits = {(each.id, s): parsed.audit_table(each, s) for each in chosen for s in (QUARANTINE, REJECTED)}
        if folder:
            nodes = parsed.project.nodes
            elsewhere = {i: relation for i, relation in tables_in_state(folder).items() if warehouse.exists(relation)}
            lacking = [
                i for i in nodes if i in elsewhere and nodes[i].holds_rows and not warehouse.exists(nodes[i].relation)
            ]
            parsed.move({node_id: elsewhere[node_id] for node_id in lacking})
        found = list(_Differ(parsed, ledger, warehouse, stack, key, audits).of_all([each.id for each in chosen]))
    reached = (each.node for each in found if each.differs or not each.passes)
    return found, by_level(product for each in reached for product in parsed.project.products_of(each))


class _Differ:
    """A model that comes out otherwise than it is published is stored aside, where the later ones then read it."""

    def __init__(
        self,
        parsed: Parsed,
        ledger: Ledger,
        warehouse: Warehouse,
        stack: ExitStack,
        key: Sequence[str],
        audits: Mapping[tuple[str, str], Relation],
    ) -> None:
        """`audits` are this target's audit tables by node and suffix, so that those of `--state` are not touched."""
        self._audits = audits
        self._parsed, self._ledger, self._warehouse, self._stack, self._key = parsed, ledger, warehouse, stack, key
        self._last, self._waivers = ledger.latest(), waivers_by_node(ledger)
        self._planner, self._privacy = parsed.planner(warehouse, self._waivers), parsed.privacy
        self._request = Request(parsed.project.config.yesterday(), accepts_loss=True)

    def of_all(self, ids: Sequence[str]) -> Iterator[ModelDiff]:
        project, failed, moved = self._parsed.project, set[str](), set[str]()
        for node_id in ids:  # these compile, and must find every node in its own place
            tests = project.gating.tests.get(node_id, ())
            for read in {node_id, *(parent for test in tests for parent in test.parents)} & project.nodes.keys():
                self._privacy.withheld(project.nodes[read])
        kept = {node_id: self._kept_days(project.nodes[node_id]) for node_id in ids}
        for node in (project.nodes[node_id] for node_id in ids):
            above = project.ancestors(node)
            days = replace(kept[node.id], frozen=frozenset()) if moved & {each.id for each in above} else kept[node.id]
            if causes := [each.name for each in above if each.id in failed]:
                yield ModelDiff(node, notes=[f"Not built, since {some(causes)} does not build."])
            elif node.kind == "snapshot":
                yield ModelDiff(node, notes=["A snapshot is not built. Its readers get the published table."])
            elif node.loads == "keys" and days.gone:
                yield ModelDiff(node, notes=[_NO_HISTORY])
            else:
                is_read = any(each.id in ids for each in project.descendants(node))
                try:
                    yield (found := self._of_one(node, days, is_read=is_read))
                    moved |= {node.id} if found.differs else set()
                except UserError as error:
                    failed.add(node.id)
                    yield ModelDiff(node, error=error)

    def _kept_days(self, node: Node) -> KeptDays:
        zone = self._parsed.project.config.timezone
        if not (node.loads and self._warehouse.exists(node.relation)):
            return KeptDays(node, zone)
        with suppress(UserError):  # as when it reads a model that is new
            return KeptDays.of(self._planner.outlook(node, self._parsed.template(node), self._request), zone)
        return KeptDays(node, zone, self._planner.known.state(self._warehouse, node).decisions.closed_through)

    def _of_one(self, node: Node, kept: KeptDays, *, is_read: bool) -> ModelDiff:
        parsed, warehouse, job = self._parsed, self._warehouse, self._job(node)
        disclosure = replace(disclosure_of(job), withheld=job.withheld() | self._published_pii(node))
        template, aside = parsed.template(node) if node.loads else None, self._aside(node, "")
        try:
            with (
                parsed.working_copy(warehouse, node, self._aside(node, "_built")) as (header, sql),
                warehouse.scratch(),
                warehouse.transaction(commit=False),
            ):
                if any(each.may_end_transaction for each in statements(f"{header}\n{sql}", warehouse.dialect.name)):
                    raise UserError(
                        "This model ends its transaction, so it cannot be built aside.", Location(node.path)
                    )
                warehouse.set_up(header)
                job = self._loading(job, template) if template else job
                result, candidate = self._gated(job, sql)
                found = self._compared(job, candidate, kept, disclosure)
                if is_stored := is_read and found.differs:
                    outcome = kept.outcome(warehouse, node.in_sql, candidate) if kept else candidate
                    self._stack.callback(warehouse.drop, aside)
                    warehouse.copy_out(outcome, aside)
        except QueryError as error:
            why = disclosed_error(error, disclosure)
            raise UserError(f"The working copy does not build on its inputs. {why}", Location(node.path)) from None
        if is_stored:
            parsed.move({node.id: aside})
            if job.load:
                built = as_if_built(warehouse, job.project.config.timezone, job.load.outlook, table(aside))
                self._planner.known.states[parsed.project.nodes[node.id].in_sql] = built
        return replace(found, result=result)

    def _aside(self, node: Node, suffix: str) -> Relation:
        """The next diff of the same target takes the place of one that was killed."""
        name = f"diff_{digest(self._ledger.target, node.id, node.relation)}{suffix}"
        return self._warehouse.own_table(self._parsed.runtime_config.credentials.database, name)

    def _published_pii(self, node: Node) -> Withheld:
        if last := self._last.get(node.id):
            return Withheld.of(last.pii)
        has_pii = any(column.pii for other in self._parsed.project.nodes.values() for column in other.columns)
        return Withheld(everything=has_pii)

    def _job(self, node: Node) -> Job:
        parsed, project, ledger = self._parsed, self._parsed.project, self._ledger
        compile_test = TestCompiler(parsed.runtime_config, parsed.manifest, set()).compile_test
        past = past_of([] if ledger.database.is_absent() else ledger.history.points(node.id))
        return Job(
            Command(project, "diff", self._request.business_day, compile_test=compile_test, privacy=self._privacy),
            node,
            node.relation,
            partial(self._privacy.withheld, node),
            replace(self._planner.rules.suites.get(node.id, Suite()), pattern=None),
            project.gating.tests.get(node.id, ()),
            History(past, self._waivers.get(node.id, {})),
            lambda suffix: self._audits[node.id, suffix],
        )

    def _loading(self, job: Job, template: Template) -> Job:
        planner = replace(self._planner, project=job.project)
        outlook = planner.outlook(job.node, template, self._request, from_scratch=True)
        load = load_of(self._warehouse, job.project, outlook, lambda done: None, is_trial=False)
        if load.source_rows:
            self._stack.callback(load.source_rows.close)
        beside = [
            replace(
                job,
                node=other,
                suite=planner.rules.suites[other.id],
                history=History(waivers=self._waivers.get(other.id, {})),
            )
            for other in job.project.current_rows_beside(job.node)
        ]
        return job.loading(load, beside)

    def _gated(self, job: Job, sql: str) -> tuple[ModelResult, str]:
        """Also returns the candidate, without the rows that go to quarantine."""
        warehouse = self._warehouse
        if self._planner.rules.setting_aside(job.project, job.node):
            warehouse.create_schema(self._audits[job.node.id, QUARANTINE])
        audit = audit_changes(warehouse, job)
        shown = replace(audit, screening=None) if audit.blocks else audit  # of blocked changes, what they would do
        audit = replace(audit, query=with_query(warehouse, job, shown).query)
        select = warehouse.raw_sql(f"{audit.query.select if audit.query else sql}\n")
        candidate = warehouse.create_temp_table(f"select * from (\n{select})")
        if not audit.blocks:
            audit = audit_candidate(warehouse, job, audit, Candidate(candidate, replaces=True))
        if not audit.blocks:
            audit = audit_outcome(warehouse, job, audit, Outcome(candidate))
        return report(warehouse, job, audit).result, candidate

    def _compared(self, job: Job, new: str, kept: KeptDays, disclosure: Disclosure) -> ModelDiff:
        warehouse, node, columns = self._warehouse, job.node, self._warehouse.columns(new)
        own_keys = [*unique_columns(job.suite.rules, job.tests), list(node.unique_key)]
        key = [columns[name].name for name in self._key] or [sql_column(name) or name for name in own_keys[0]]
        old = node.in_sql if warehouse.exists(node.relation) else None
        untotalled = disclosure.withheld if node.id in self._last else job.withheld()
        compared = partial(compare, warehouse, key=key, disclosure=disclosure, untotalled=untotalled)
        if not (old and kept):
            diff = compared(old, new)
            is_partial = old and not diff.is_empty and node.materialized == "incremental" and not node.loads
            return ModelDiff(node, diff=diff, notes=[_INCREMENTAL] if is_partial else [])
        diff = compared(kept.open_rows(warehouse, old), kept.open_rows(warehouse, new))
        found = ModelDiff(node, diff=diff, notes=list(kept.notes()))
        if not kept.closed_through:
            return found
        old, new = kept.closed_rows(warehouse, old), kept.closed_rows(warehouse, new)
        closed = replace(compared(old, new), schema=())
        return (
            found if closed.is_empty else replace(found, closed=closed, closed_days=kept.differing(warehouse, old, new))
        )
