"""One gated invocation of dbt: its project, suites and ledger, and what has happened so far."""

import copy
import threading
from collections import defaultdict
from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from dbt.compilation import Compiler
from dbt_common.invocation import get_invocation_id

from layergate.dbt.connection import wait_for_warehouse
from layergate.dbt.datatests import joining_tests, own_macros
from layergate.dbt.manifest import read_project
from layergate.dbt.output import warn
from layergate.errors import UserError
from layergate.gate import message
from layergate.gate.journal import Journal
from layergate.gate.results import combined, without_values
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import ModelResult, Status
from layergate.project.config import load_config
from layergate.project.nodes import Node
from layergate.project.pii import Privacy
from layergate.rules.suites import load_suites
from layergate.text import without_secrets

_STATUSES: dict[str, Status] = {"success": "published", "skipped": "skipped"}


class Session:
    def __init__(self, task: Any, adapter: Any, selected: Set[str]) -> None:
        if adapter.type() != "duckdb":
            raise UserError(f"layergate gates DuckDB, and this target uses {adapter.type()}. Nothing was built.")
        self.dbt_config, self.manifest, self.selected = task.config, task.manifest, selected
        self._args, self._adapter = task.args, adapter
        root = Path(task.config.project_root).resolve()
        self.project = read_project(task.manifest, root, load_config(root), joining_tests(task.manifest, task.config))
        self.suites = load_suites(self.project)
        self.own_macros = own_macros(task.manifest)
        self.privacy = Privacy(self.project, self._compiled_sql)
        self.business_day = self.project.config.yesterday()
        self.is_trial = bool(getattr(task.args, "EMPTY", False) or getattr(task.args, "SAMPLE", None))
        self.ledger = Ledger(root, self.project.config, task.config.target_name)
        self.audits: dict[str, list[ModelResult]] = defaultdict(list)
        """By node id: one for most nodes, and one per batch for a microbatch model."""
        self.passed_tests: set[str] = set()
        """dbt tests whose every row the gate has just judged."""
        self.source_locks = {node.id: threading.Lock() for node in self.project.nodes.values() if node.kind == "source"}
        self._stale: dict[str, list[str]] = {}

    @contextmanager
    def running(self, results: list[Any]) -> Iterator[None]:
        """`results` is the list that dbt fills as it goes."""
        with self.ledger:
            self.ledger.lock.acquire()
            try:
                wait_for_warehouse(self._adapter)
                self.journal = Journal(self.project, self.ledger, warn)
                self.journal.open(get_invocation_id(), " ".join([self._args.which, *self.flags]), self.business_day)
                status = "failed"
                try:
                    yield
                    status = (
                        "failed" if any(r.status in ("error", "fail", "partial success") for r in results) else "passed"
                    )
                except (KeyboardInterrupt, SystemExit):
                    status = "interrupted"
                    raise
                finally:
                    for result in results:  # --fail-fast skips the rest without handling each
                        self.finished(result)
                    self.journal.close(status)
            finally:
                self.ledger.lock.release()

    @property
    def flags(self) -> list[str]:
        """Those of this invocation that a rerun needs too."""
        flags = ["--target", self._args.TARGET] if getattr(self._args, "TARGET", None) else []
        return flags + (["--full-refresh"] if getattr(self._args, "FULL_REFRESH", False) else [])

    def summarise(self, node: Node, result: Any) -> None:
        """Add the gate's words to the result that dbt is about to print."""
        audit = self._audit(node)
        if result.status != "success":
            result.message = audit.message if audit and audit.message else result.message
            return
        if audit and audit.rules:
            result.message = f"{result.message}, {message.passed(audit)}"
            if any(rule.warns for rule in audit.rules):
                warn(message.warned(self.project, node, audit))
        if causes := self.journal.stale_from(node):
            self._stale[node.id] = causes
            warn(message.stale(node, causes))

    def finished(self, result: Any) -> None:
        node = self.project.nodes.get(result.node.unique_id)
        if node is None or node.materialized == "ephemeral" or node.id in self.journal.recorded:
            return
        status = _STATUSES.get(str(result.status), "error")
        record = self._audit(node) or ModelResult(node.id, status)
        if record.status == "published" or not record.message:  # the gate did not stop it
            said = without_secrets(result.message or "") if status == "error" else ""
            private = said and self.privacy.withheld(node) and "Compilation Error" not in said
            record = replace(record, status=status, message=without_values(said) if private else said)
        self.journal.record(replace(record, stale_from=self._stale.get(node.id, ())))

    def skipped_by(self, node: Node) -> list[Node]:
        return [n for n in self.project.descendants(node) if n.id in self.selected and n.materialized != "ephemeral"]

    def _audit(self, node: Node) -> ModelResult | None:
        audits = self.audits.get(node.id)
        return None if not audits else audits[0] if len(audits) == 1 else combined(audits)

    def _compiled_sql(self, node: Node) -> str | None:
        found = self.manifest.nodes[node.id]
        if node.language != "sql":
            return None
        if found.compiled_code:
            return found.compiled_code
        try:
            return (
                Compiler(self.dbt_config).compile_node(copy.deepcopy(found), self.manifest, write=False).compiled_code
            )
        except Exception:  # a model outside this build may not compile, and then all its columns are withheld
            return None
