"""One invocation of dbt, as a gated `Run`: reads its project and flags, and passes each node's result on."""

import threading
from collections.abc import Iterator, Sequence, Set
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbt.flags import get_flags
from dbt_common.exceptions import DbtRuntimeError
from dbt_common.invocation import get_invocation_id

from layergate.dbt.data_tests import TestCompiler, read_tests
from layergate.dbt.engine import engine_of
from layergate.dbt.identity import identify_warehouse
from layergate.dbt.invoke import accepts_loss
from layergate.dbt.jobs import audit_table_of
from layergate.dbt.levels import check_level
from layergate.dbt.locking import lock_names, tables_to_lock
from layergate.dbt.manifest import read_project
from layergate.dbt.output import inform, warn
from layergate.dbt.overrides import own_macros
from layergate.dbt.privacy import privacy_of
from layergate.dbt.redaction import redacting
from layergate.dbt.renaming import Renaming
from layergate.dbt.templates import compiled, deferred_place
from layergate.errors import UserError
from layergate.gate.job import Command, Invocation
from layergate.gate.journal import Journal
from layergate.gate.quarantine import QUARANTINE
from layergate.gate.report import REJECTED
from layergate.gate.run import Run
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Status
from layergate.partitions.known import Known
from layergate.partitions.planner import Request
from layergate.partitions.rules import ProjectRules
from layergate.partitions.state import delete_state, read_states
from layergate.partitions.state_tables import create_state_tables
from layergate.partitions.window import Window
from layergate.project.config import CONFIG_FILE, Config, load_config
from layergate.project.copies import home_of
from layergate.project.nodes import Node, Product, Relation
from layergate.project.place import Place
from layergate.release.products import check_products
from layergate.rules.rule import Suite
from layergate.rules.suites.ahead import load_ahead
from layergate.rules.suites.loading import load_suites
from layergate.scaffold.macros import check_macros
from layergate.warehouse.base import Warehouse

if TYPE_CHECKING:
    from layergate.partitions.planning import Planner
    from layergate.partitions.sql.template import Template

_STATUSES: dict[str, Status] = {"success": "published", "skipped": "skipped"}


class Session:
    run: Run
    """The state of the gates. It is set when `building` or `testing` starts."""

    def __init__(self, task: Any, adapter: Any, selected: Set[str], window: Window | None) -> None:
        self.engine = engine_of(adapter)
        self.engine.configure()  # dbt parses nothing when it is handed a manifest
        self.dbt_config, self.manifest, self.selected, self.window = task.config, task.manifest, selected, window
        self._args, self._adapter = task.args, adapter
        self._which = "retry" if type(task).__module__.endswith(".retry") else task.args.which
        root = home_of(task.config.project_root)
        config = _config(root, task.config.target_name, is_test=task.args.which == "test")
        self.project = read_project(task.manifest, task.config, root, config, read_tests(task.manifest))
        self._tests = {test.id: test for test in self.project.tests}
        self._check_macros()
        check_products(self.project)
        check_level(self.project)
        self.suites = self._load_suites()
        self.own_macros = own_macros(task.manifest)
        self.business_day = (window and window.last) or config.yesterday()
        self.is_empty = bool(getattr(task.args, "EMPTY", False))
        self.is_trial = self.is_empty or bool(getattr(task.args, "SAMPLE", None))
        self.is_building = False
        profile = {**vars(task.config.credentials), "type": task.config.credentials.type}
        self.ledger = Ledger(root, config, task.config.target_name, task.config.project_name, profile)
        self._writing, self._closing = ExitStack(), ExitStack()
        self._shares_warehouse = self.ledger.locks.are_by_model and not self.engine.has_one_writer
        self.locks = {node_id: threading.Lock() for node_id in self.project.nodes}
        """One lock per node, held while it is audited or built, because a model's batches can run concurrently."""
        self.schema_lock = threading.Lock()
        self._accepts_loss, nodes = accepts_loss.get(), map(self.manifest.nodes.get, selected)
        has_settings = any(n.config.get(key) for n in nodes if n for key in ("pre_hook", "post_hook", "sql_header"))
        self.known = Known(settings=None if has_settings else [])

    @contextmanager
    def building(self, results: list[Any]) -> Iterator[None]:
        """`results` is the list that dbt fills as it goes."""
        locks = self.ledger.locks
        with self.ledger, locks.running(get_invocation_id()), self._writing, self._closing:
            tables, reads = tables_to_lock(self.project, self.selected) if self._shares_warehouse else (None, ())
            self._writing.enter_context(locks.writing(tables, reads, say=inform))
            self._writing.enter_context(self.engine.locked())
            self.is_building, status = True, "failed"
            with locks.starting():
                self._open_run()
            try:
                self._read_records()
                yield
                has_failed = any(result.status in ("error", "fail", "partial success") for result in results)
                status = "failed" if has_failed else "passed"
            except (KeyboardInterrupt, SystemExit):
                status = "interrupted"
                raise
            finally:
                self.finish_all(results)
                self._close_run(status)

    def _close_run(self, status: str) -> None:
        try:
            self.run.save_checks()
        except UserError:  # from suites that were loaded ahead
            status = "failed"
            raise
        finally:
            self.run.journal.close(status)

    def _open_run(self) -> None:
        was_built, self.run = self._prepare_warehouse(), self._start_run()
        journal, command = self.run.journal, [self._which, *(self.window.flags() if self.window else []), *self.flags]
        journal.open(get_invocation_id(), " ".join(command), self.business_day, is_trial=self.is_trial)
        try:
            identify_warehouse(self._adapter, self.project, self.ledger, journal.run_id, was_built=was_built)
        except UserError:
            journal.close("failed")
            raise

    def start_closing(self) -> None:
        """Lets other processes have the models, and waits for its turn to record holes and release products."""
        if self._shares_warehouse:
            self._writing.close()
        self._closing.enter_context(self.ledger.locks.closing())
        if self._shares_warehouse:
            self.run.journal.catch_up()
            self.known = Known()

    def unwritten(self, product: Product) -> AbstractContextManager[bool]:
        """Keeps the product's tables as they are. It gives False while another process is building one."""
        if not self._shares_warehouse:
            return nullcontext(True)
        return self.ledger.locks.unwritten(lock_names(self.project.ancestors(product)))

    @contextmanager
    def testing(self) -> Iterator[None]:
        """`dbt test` builds nothing, so it takes no lock and opens no run in the ledger."""
        with self.ledger:
            self.run = self._start_run()
            yield
            # Results under --defer can describe another target's tables, so they are not saved.
            if not (self.ledger.database.is_absent() or getattr(self._args, "DEFER", False)):
                self.run.save_checks()

    def finish_all(self, results: Sequence[Any]) -> None:
        """Records every result, because under --fail-fast dbt skips the remaining nodes without reporting each."""
        for result in results:
            self.finished(result)

    def finished(self, result: Any) -> None:
        node = self.project.nodes.get(result.node.unique_id)
        if result.node.resource_type == "function" or (node and node.hooks):
            self.known.after_hooks()
        if node and node.materialized != "ephemeral":
            self.run.finish(node, _STATUSES.get(str(result.status), "error"), result.message or "")
        elif (test := self._tests.get(result.node.unique_id)) and result.status != "skipped":
            with suppress(UserError):  # dbt would hang on it here, and `save_checks` raises it again
                self.run.finish_test(test, str(result.status), result.failures)

    def summarise(self, node: Node, result: Any) -> None:
        """Adds the gate's words to the result that dbt is about to print."""
        if result.status == "success":
            result.message = self.run.summary(node, result.message)
            for warning in self.run.warnings(node):
                warn(warning)
        elif (found := self.run.result(node)) and found.message:
            result.message = found.message

    def planner(self, warehouse: Warehouse) -> "Planner":
        from layergate.partitions.planning import Planner  # imports sqlglot

        return Planner(warehouse, self.project, self.run.rules, self.known)

    def template(self, node: Node) -> "Template":
        """The template of a loaded model, whether or not this build has compiled it."""
        from layergate.dbt.rendering import template_to_plan  # imports sqlglot

        model = compiled(self.manifest.nodes[node.id], self.dbt_config, self.manifest)
        return template_to_plan(model, self.dbt_config, self.manifest)

    def request(self, model: Any) -> Request:
        own = model.config.full_refresh
        full_refresh = "--full-refresh" in self.flags if own is None else own
        return Request(self.business_day, self.window, full_refresh, accepts_loss=self._accepts_loss)

    @property
    def flags(self) -> list[str]:
        """The flags of this invocation that a rerun needs too."""
        flags = ["--target", self._args.TARGET] if getattr(self._args, "TARGET", None) else []
        for name in ("EVENT_TIME_START", "EVENT_TIME_END"):
            if (moment := getattr(self._args, name, None)) and not self.window:
                flags += [f"--{name.lower().replace('_', '-')}", str(moment).removesuffix(" 00:00:00")]
        return flags + (["--full-refresh"] if getattr(self._args, "FULL_REFRESH", False) else [])

    def _load_suites(self) -> dict[str, Suite]:
        """A loaded model is planned by its rules, and a Python model could race with GX to import the same modules."""
        if any(n.loads or n.language != "sql" for n in self.project.nodes.values() if n.id in self.selected):
            return load_suites(self.project)
        return load_ahead(self.project, Path(self.dbt_config.project_target_path, "layergate_suites.json"))

    def _start_run(self) -> Run:
        flags, journal = get_flags(), Journal(self.project, self.ledger, warn)
        quarantine_of = partial(audit_table_of, self.manifest, self.dbt_config, suffix=QUARANTINE)
        privacy = privacy_of(self.project, self.manifest, self.dbt_config)
        command = Command(
            self.project,
            get_invocation_id(),
            self.business_day,
            is_trial=self.is_trial,
            fails_on_warnings=bool(flags.WARN_ERROR or flags.WARN_ERROR_OPTIONS.includes("LogTestResult")),
            compile_test=TestCompiler(self.dbt_config, self.manifest, self.selected).compile_test,
            privacy=privacy,
            resolve_deferred=self._resolve_deferred,
            invocation_of=self._invocation,
            check_locks=self.ledger.locks.check if self.is_building else lambda: None,
        )
        revoked = {(waiver.node_id, waiver.rule_id) for waiver in journal.revoked}
        rules = ProjectRules(self.suites, journal.waivers, quarantine_of, self._resolve_deferred, revoked)
        return Run(command, rules, privacy, journal)

    def _resolve_deferred(self, node: Node) -> Node:
        """Returns the node as dbt's `ref` resolves it, which under --defer can be in another schema."""
        elsewhere = getattr(self._args, "DEFER", False) and deferred_place(self.dbt_config, self.manifest, node.id)
        if not elsewhere:
            return node
        is_favoured = getattr(self._args, "FAVOR_STATE", False) and node.id not in self.selected
        own = node.relation
        if is_favoured or not self._adapter.get_relation(own.database, own.schema, own.name):
            return replace(node, relation=elsewhere[0], in_sql=elsewhere[1])
        return node

    def _invocation(self, node: Node) -> Invocation:
        skipped = [n for n in self.project.descendants(node) if n.id in self.selected and n.materialized != "ephemeral"]
        place, flags = Place(self.project.root), self.flags
        if Path.cwd() != self.project.root:
            flags += ["--project-dir", str(self.project.root)]
        if Path(self._args.PROFILES_DIR).resolve() != place.profiles:
            flags += ["--profiles-dir", str(self._args.PROFILES_DIR)]
        is_repeatable = not (self.is_trial or self.dbt_config.cli_vars or getattr(self._args, "DEFER", False))
        return Invocation(flags, self.window, skipped, is_repeatable)

    def _check_macros(self) -> None:
        project = self.project
        if hook := self.manifest.macros.get(f"macro.{project.name}.layergate_required"):
            folder = (project.root / hook.original_file_path).parent
            needs_newest = any(node.loads for node in project.nodes.values())
            if warning := check_macros(folder, project.root, needs_newest=needs_newest):
                warn(warning)

    def _read_records(self) -> None:
        """Old checksums are migrated before any model is built, since each is compared with its inputs as they are."""
        if loaded := [node for node in self.project.nodes.values() if node.loads and node.id in self.selected]:
            with self._adapter.connection_named("layergate"), redacting(self._adapter, lambda message: False):
                planner = self.planner(self.engine.warehouse())
                outdated, planner = planner.outdated(), replace(planner, known=Known())  # the inputs may yet change
                for node in outdated:
                    with suppress(UserError, DbtRuntimeError):  # then its own build migrates it, or says why not
                        planner.migrate(node, self.template(node), Request(self.business_day))
                self.known.states |= read_states(planner.warehouse, loaded, self.known.own_tables)

    def _is_locked(self, relation: Relation) -> bool:
        """Whether it is a table of a node that this build writes or reads, so that no other process is writing it."""
        own = [node for node in self.project.nodes.values() if node.id in self.selected]
        nodes = (each for node in own for each in (node, *self.project.inputs(node)) if each.kind != "source")
        audit_table = partial(audit_table_of, self.manifest, self.dbt_config)
        return any(
            relation in (node.relation, audit_table(node, QUARANTINE), audit_table(node, REJECTED)) for node in nodes
        )

    def _prepare_warehouse(self) -> bool:
        """Prepares the warehouse before dbt's threads start, since they would race to create the same tables.

        Returns whether it already held the state of loaded models.
        """
        nodes = [node for node in self.project.nodes.values() if node.id in self.selected and node.holds_rows]
        for node in nodes:
            self.project.file_source(node)  # refuses a model that reads files without the macro
        with self._adapter.connection_named("layergate"):
            warehouse = self.engine.warehouse()
            models = [self.manifest.nodes[node.id] for node in nodes if node.kind != "source"]
            self.engine.prepare(warehouse, self.manifest, models, [m for m in models if m.unique_id in self.suites])
            warehouse.finish_writes(self._is_locked)
            self.engine.clean_up(warehouse, self.ledger.interrupted)
            are_new = [create_state_tables(warehouse, each) for each in {n.relation.database for n in nodes if n.loads}]
            audit_table = partial(audit_table_of, self.manifest, self.dbt_config)
            Renaming(self.engine, warehouse, self.project, self.ledger, audit_table).take_over(self.selected)
            others = [node for node in nodes if node.kind != "source" and not node.loads and self.project.loads_models]
            for database in {node.relation.database for node in others}:
                delete_state(warehouse, database, [node for node in others if node.relation.database == database])
        return not all(are_new)


def _config(root: Path, target: str, *, is_test: bool) -> Config:
    """Only the target that releases needs the variables of `destinations`."""
    if not (root / CONFIG_FILE).is_file():  # only an installed package has one
        return Config()
    if is_test:
        return load_config(root)
    config = load_config(root, "alerts")
    return load_config(root, "alerts", "destinations") if config.releases.target in (None, target) else config
