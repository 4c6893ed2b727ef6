"""One gated invocation of dbt: its project, suites and ledger, and what has happened so far."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from dbt_common.invocation import get_invocation_id

from layergate.dbt.connection import check_engine, wait_for_warehouse, warehouse_of
from layergate.dbt.datatests import joining_tests, own_macros
from layergate.dbt.identity import identify_warehouse
from layergate.dbt.jobs import audit_table_of
from layergate.dbt.manifest import read_project
from layergate.dbt.output import warn
from layergate.dbt.privacy import privacy_of
from layergate.engine.warehouse import Warehouse
from layergate.gate import message
from layergate.gate.job import Invocation, Job
from layergate.gate.journal import Journal, past_of
from layergate.gate.outcomes import combined, without_values
from layergate.gate.quarantine import QUARANTINE
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import ModelResult, Status
from layergate.partitions.load import Load
from layergate.partitions.outlook import Planner
from layergate.partitions.planner import Request
from layergate.partitions.rules import ProjectRules
from layergate.partitions.state import forget
from layergate.partitions.state_tables import create_state_tables
from layergate.partitions.window import Window
from layergate.project.config import load_config
from layergate.project.nodes import Node, Relation
from layergate.project.pii import Withheld
from layergate.project.place import Place
from layergate.release.products import check_products
from layergate.rules.rule import Suite
from layergate.rules.suites import load_suites
from layergate.scaffold.macros import check_macros
from layergate.text import without_secrets

_STATUSES: dict[str, Status] = {"success": "published", "skipped": "skipped"}
_NEW_LEDGER = (
    "The ledger has no run of this target, though the warehouse has been built before. If it was deleted or moved, "
    "restore it: until then history rules have no baseline, and waivers and earlier releases are unknown."
)


class Session:
    def __init__(self, task: Any, adapter: Any, selected: Set[str], window: Window | None) -> None:
        check_engine(adapter)
        self.dbt_config, self.manifest, self.selected = task.config, task.manifest, selected
        self._args, self._adapter = task.args, adapter
        self._which = "retry" if type(task).__module__.endswith(".retry") else task.args.which
        root = Path(task.config.project_root).resolve()
        self.project = read_project(
            task.manifest,
            task.config,
            root,
            load_config(root, "alerts", "destinations"),
            joining_tests(task.manifest, task.config),
        )
        self._check_macros()
        check_products(self.project)
        self.suites = load_suites(self.project)
        self.own_macros = own_macros(task.manifest)
        self.privacy = privacy_of(self.project, task.manifest, task.config)
        self.window = window
        self.business_day = (window and window.last) or self.project.config.yesterday()
        self.is_empty = bool(getattr(task.args, "EMPTY", False))
        self.is_trial = self.is_empty or bool(getattr(task.args, "SAMPLE", None))
        self.ledger = Ledger(root, self.project.config, task.config.target_name)
        self.audits: dict[str, list[ModelResult]] = defaultdict(list)
        """By node id: one for most nodes, and one per batch for a microbatch model."""
        self.passed_tests: set[str] = set()
        """dbt tests whose every row the gate has just judged."""
        self.loads: dict[str, Load] = {}
        """By node id, of the loaded models that have been planned."""
        self.unloaded: dict[str, Sequence[str]] = {}
        """By source id, the columns that only its files have."""
        self.locks = {node_id: threading.Lock() for node_id in self.project.nodes}
        """Held while a source is checked, or a model built: its batches can run at once."""
        self.schema_lock = threading.Lock()
        self._scans: dict[str, Any] = {}
        self._stale: dict[str, list[str]] = {}

    @contextmanager
    def running(self, results: list[Any]) -> Iterator[None]:
        """`results` is the list that dbt fills as it goes."""
        with self.ledger, self.ledger.lock.held():
            wait_for_warehouse(self._adapter)
            self._prepare_warehouse()
            self.journal = Journal(self.project, self.ledger, warn)
            command = [self._which, *(self.window.flags() if self.window else []), *self.flags]
            self.journal.open(get_invocation_id(), " ".join(command), self.business_day, is_trial=self.is_trial)
            status = "failed"
            try:
                identify_warehouse(self._adapter, self.project, self.ledger, self.journal.run_id)
                yield
                status = (
                    "failed" if any(r.status in ("error", "fail", "partial success") for r in results) else "passed"
                )
            except (KeyboardInterrupt, SystemExit):
                status = "interrupted"
                raise
            finally:
                self.finish_all(results)
                self.journal.close(status)

    @cached_property
    def rules(self) -> ProjectRules:
        def quarantine_of(node: Node) -> Relation:
            return audit_table_of(self.manifest, self.dbt_config, node, QUARANTINE)

        return ProjectRules(self.suites, self.journal.waivers, quarantine_of)

    def planner(self, warehouse: Warehouse) -> Planner:
        return Planner(warehouse, self.project, self.rules, self._scans)

    @property
    def restated(self) -> dict[str, set[date]]:
        """By node id, the old days that were redone or audited again although their own input had not changed."""
        audited = {key: load.plan.kept if load.outlook.rules.to_audit else () for key, load in self.loads.items()}
        return {key: {*load.restated, *audited[key]} for key, load in self.loads.items()}

    def request(self, model: Any) -> Request:
        own = model.config.full_refresh
        return Request(self.business_day, self.window, "--full-refresh" in self.flags if own is None else own)

    @property
    def flags(self) -> list[str]:
        """Those of this invocation that a rerun needs too."""
        flags = ["--target", self._args.TARGET] if getattr(self._args, "TARGET", None) else []
        for name in ("EVENT_TIME_START", "EVENT_TIME_END"):
            if (moment := getattr(self._args, name, None)) and not self.window:
                flags += [f"--{name.lower().replace('_', '-')}", str(moment).removesuffix(" 00:00:00")]
        return flags + (["--full-refresh"] if getattr(self._args, "FULL_REFRESH", False) else [])

    def summarise(self, node: Node, result: Any) -> None:
        """Add the gate's words to the result that dbt is about to print."""
        audit = self._audit(node)
        if result.status != "success":
            result.message = audit.message if audit and audit.message else result.message
            return
        if audit and node.loads:
            result.message = message.days_written(audit)
        if audit and audit.notes:
            warn(message.noted(node, audit.notes))
        if audit and not all(rule.skipped for rule in audit.rules):
            result.message = f"{result.message}, {message.passed(audit)}"
            if any(rule.warns for rule in audit.rules):
                warn(message.warned(self.project, node, audit))
        if causes := self.journal.stale_from(node):
            self._stale[node.id] = causes
            warn(message.stale(node, causes))

    def finish_all(self, results: Sequence[Any]) -> None:
        """--fail-fast skips the rest without handling each."""
        for result in results:
            self.finished(result)

    def finished(self, result: Any) -> None:
        node = self.project.nodes.get(result.node.unique_id)
        if node is None or node.materialized == "ephemeral" or node.id in self.journal.recorded:
            return
        status = _STATUSES.get(str(result.status), "error")
        record = self._audit(node) or ModelResult(node.id, status)
        if record.status == "published" or not record.message:  # the gate did not stop it
            said = without_secrets(result.message or "") if status == "error" else ""
            private = said and self.privacy.withheld(node) and "Compilation Error" not in said
            record = replace(
                record,
                history=record.history if status == "published" else (),
                status=status,
                message=without_values(said) if private else said,
            )
        last = self.journal.last.get(node.id)
        keeps_rows = status != "published" or node.materialized in ("incremental", "snapshot")
        pii = Withheld.of(last.pii if last and keeps_rows else ())
        record = replace(record, pii=(pii | self.privacy.withheld(node) if status != "skipped" else pii).listed)
        self.journal.record(replace(record, stale_from=self._stale.get(node.id, ()), is_sample=self.is_trial))

    def job(self, node: Node, **build: Any) -> Job:
        suite, withheld = self.suites.get(node.id, Suite()), partial(self.privacy.withheld, node)
        points = self.ledger.history.points(node.id) if any(rule.series for rule in suite.rules) else []
        past = past_of([*points, *(point for batch in self.audits.get(node.id, ()) for point in batch.history)])
        run, waivers = get_invocation_id(), self.journal.waivers.get(node.id, {})
        return Job(
            self.project,
            node,
            suite,
            build.pop("target"),
            withheld,
            run,
            self.business_day,
            past,
            waivers,
            is_trial=self.is_trial,
            **build,
        )

    def invocation(self, node: Node) -> Invocation:
        skipped = [n for n in self.project.descendants(node) if n.id in self.selected and n.materialized != "ephemeral"]
        place, flags = Place(self.project.root), self.flags
        if Path.cwd() != self.project.root:
            flags += ["--project-dir", str(self.project.root)]
        if Path(self._args.PROFILES_DIR).resolve() != place.profiles:
            flags += ["--profiles-dir", str(self._args.PROFILES_DIR)]
        is_whole = not (self.is_trial or self.dbt_config.cli_vars or getattr(self._args, "DEFER", False))
        return Invocation(flags, self.window, skipped, is_whole)

    def _check_macros(self) -> None:
        project = self.project
        if hook := self.manifest.macros.get(f"macro.{project.name}.layergate_required"):
            folder = (project.root / hook.original_file_path).parent
            needs_newest = any(node.loads for node in project.nodes.values())
            if warning := check_macros(folder, project.root, needs_newest=needs_newest):
                warn(warning)

    def _prepare_warehouse(self) -> None:
        """Before the threads start, which would race to create the same tables."""
        nodes = [node for node in self.project.nodes.values() if node.id in self.selected]
        for node in nodes:
            if node.holds_rows:
                self.project.file_source(node)  # refuses a model that reads files without the macro
        with self._adapter.connection_named("layergate"):
            warehouse = warehouse_of(self._adapter)
            if self.project.engine == "trino":
                from layergate.dbt.staged.preparing import prepare  # needs the extra

                gated = [self.manifest.nodes[n.id] for n in nodes if n.id in self.suites and n.kind != "source"]
                prepare(self._adapter, warehouse, self.manifest, gated)
            for database in {node.relation.database for node in nodes if node.loads}:
                if not create_state_tables(warehouse, database) and self.ledger.last_run() is None:
                    warn(_NEW_LEDGER)
            others = [node for node in nodes if node.holds_rows and node.kind != "source" and not node.loads]
            for database in {node.relation.database for node in others}:
                forget(warehouse, database, [node for node in others if node.relation.database == database])

    def _audit(self, node: Node) -> ModelResult | None:
        audits = self.audits.get(node.id)
        return None if not audits else audits[0] if len(audits) == 1 else combined(audits)
