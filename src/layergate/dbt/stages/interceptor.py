"""Follows dbt's materialization of one node inside a transaction, and pauses it at the gate's steps.

It replaces a few names in that node's Jinja context. No macro is overridden, and no other node is affected.
"""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

from layergate.dbt.data_tests import is_builtin_package
from layergate.dbt.engine import engine_of
from layergate.dbt.stages.hooks import writes_to
from layergate.dbt.stages.materialization import Materialization, MethodOverrides
from layergate.dbt.stages.paused import Pausable
from layergate.errors import UserError
from layergate.gate.job import Job
from layergate.gate.stage import Candidate, Outcome
from layergate.gate.written import WriteTracker
from layergate.partitions.handover import ReplacedRows
from layergate.project.nodes import Relation
from layergate.warehouse.base import Warehouse
from layergate.warehouse.sql import quote_all, table

CANDIDATE = "__dbt_tmp"
BEFORE_SELECT = object()
"""A loaded model pauses with this to get its SELECT. Every model also pauses with its `Candidate` and `Outcome`."""
NOT_PASSED = object()
"""The materialization is resumed with this after a provisional outcome has failed its audit."""
_WRITES = ("add_query", "rename_relation", "truncate_relation")
_KINDS = {"view": "view", "external": "view", "materialized_view": "materialized_view"}


class Interceptor(ABC):
    """Intercepts one materialization. For a custom materialization, the whole target is audited at each commit."""

    def __init__(self, warehouse: Warehouse, job: Job, dbt: Materialization) -> None:
        self.warehouse, self.job, self.dbt = warehouse, job, dbt
        self.materialization = Pausable(dbt.run)
        self.writes = WriteTracker(warehouse, job)
        self.has_committed = False
        self.replaced: ReplacedRows | None = None
        self._is_builtin = is_builtin_package(dbt.macro.package_name)
        self._original = dict(dbt.context)
        self._has_begun, self._in_hook = not self._is_builtin, False
        self._creating: tuple[str, Relation] | None = None
        """The statement that builds the candidate, and its name, until it has run."""
        self._candidate: Candidate | None = None

    @abstractmethod
    def after_audit_passed(self) -> None:
        """Called when an outcome has passed its audit. Raises if the audited transaction is no longer the open one."""

    @property
    def pending_table(self) -> str:
        """The table that now holds the rows to be published."""
        return table(self.job.target)

    def install(self) -> None:
        context, watched = self.dbt.context, {name: partial(self._write, name) for name in _WRITES}
        context["adapter"] = MethodOverrides(context["adapter"], execute=self._execute, commit=self._commit, **watched)
        context["run_hooks"] = self._run_hooks
        if self._is_builtin:
            context["create_table_as"] = self._create_table_as
        if context["config"].get("sql_header"):
            self.writes.before_write()
        if self.job.is_loaded:
            context["layergate_replaced"], context["layergate_columns"] = self._replaced, self._batch_columns
            context["config"] = MethodOverrides(context["config"], get=partial(_config_of_load, context["config"]))

    def outcome(self, *, is_visible: bool = False) -> Outcome:
        rows, writes = self.pending_table, self.writes
        outcome = Outcome(rows, writes.written(self._candidate, rows), writes.may_differ, is_visible)
        writes.audited()
        kind = _KINDS.get(self.job.node.materialized, "table")
        self.dbt.adapter.cache_added(self.dbt.context["this"].incorporate(type=kind))  # for a test that looks it up
        return outcome

    def rollback(self) -> None:
        self.dbt.adapter.connections.rollback_if_open()

    @property
    def _is_in_transaction(self) -> bool:
        return self.dbt.adapter.connections.get_thread_connection().transaction_open

    def _begin(self) -> None:
        """dbt opens no transaction for a seed's `drop`, nor at all under some settings of a profile."""
        if not self.dbt.adapter.connections.get_thread_connection().transaction_open:
            self.dbt.adapter.connections.begin()

    def _run_hooks(self, hooks: Any, inside_transaction: bool = True) -> Any:
        """A Python model writes on a cursor of its own, so without hooks its transaction begins after that."""
        is_sql, begins = self.job.node.language == "sql", inside_transaction and not self._has_begun
        if inside_transaction and (is_sql or any(hook.get("transaction") for hook in hooks)):
            self._begin()
        self._in_hook = True
        try:
            output = self._original["run_hooks"](hooks, inside_transaction=inside_transaction)
        finally:
            self._in_hook = False
        self._has_begun |= begins
        if begins and is_sql:  # again, in case a hook committed
            self._begin()
        return output

    def _create_table_as(self, temporary: bool, relation: Any, *args: Any, **kwargs: Any) -> str:
        if self._in_hook or not self._has_begun:
            return self._original["create_table_as"](temporary, relation, *args, **kwargs)
        relation = self._place_of_candidate(relation)
        # Ask for the SELECT only now, because it can need what a pre-hook or the header sets up.
        if self.job.is_loaded:
            if header := self._original["config"].get("sql_header"):
                self._execute(header)
            args = (self.materialization.pause(BEFORE_SELECT), *args[1:])
        sql = self._original["create_table_as"](temporary, relation, *args, **kwargs)
        stored = engine_of(self.dbt.adapter).stored_as(relation)
        self._creating = (sql.strip(), Relation(None, None, stored.name) if temporary else stored)
        return sql

    def _place_of_candidate(self, relation: Any) -> Any:
        """Returns where dbt should build the candidate instead of `relation`, so that no reader sees it."""
        self._begin()
        return relation

    def _execute(self, sql: str, *args: Any, **kwargs: Any) -> Any:
        creates_candidate = self._creating is not None and self._creating[0] in sql
        if not creates_candidate:
            self._before_statement(sql)
        if self._is_in_transaction and self.warehouse.commits(sql):
            raise UserError(
                f"A hook or macro of {self.job.node.name} ends the transaction by itself, which would publish "
                "rows before they are audited. Remove its BEGIN and COMMIT, or give the hook `transaction: false`."
            )
        response = self._original["adapter"].execute(sql, *args, **kwargs)
        if creates_candidate:
            self._pause_at_candidate()
        return response

    def _pause_at_candidate(self) -> None:
        assert self._creating
        relation, self._creating = self._creating[1], None
        # dbt's staging table for a snapshot has two rows for each change, so the gate runs the SELECT itself.
        target, snapshot = self.job.target, self.job.write.snapshot
        is_beside = relation.schema is not None and relation.name.endswith(CANDIDATE)
        is_whole = is_beside or relation == target
        rows = (
            self.warehouse.create_temp_table(self.warehouse.raw_sql(snapshot.select)) if snapshot else table(relation)
        )
        self._candidate = Candidate(rows, is_whole)
        self.materialization.pause(self._candidate)

    def _pause_at_outcome(self) -> None:
        if self._has_begun and self.writes.are_unaudited and self.warehouse.exists(self.job.target):
            self.materialization.pause(self.outcome())

    def _commit(self) -> Any:
        self._pause_at_outcome()
        response = self._original["adapter"].commit()
        self.has_committed |= not self.writes.are_unaudited
        return response

    def _write(self, method: str, *args: Any, **kwargs: Any) -> Any:
        self._before_statement(" ".join(map(str, [*args, *kwargs.values()])))
        return getattr(self._original["adapter"], method)(*args, **kwargs)

    def _before_statement(self, sql: str) -> None:
        target = self.job.target
        if self._in_hook and not self._has_begun and writes_to(sql, str(target.schema), target.name):
            self._begin()  # a `before_begin` hook: a block must undo it too
        if (self._in_hook or not self._is_builtin) and self._may_change_rows(sql):
            self.writes.before_write()

    def _may_change_rows(self, sql: str) -> bool:
        return self.job.target.name.lower() in sql.lower()

    def _replaced(self) -> str:
        """Returns the condition that selects the published rows of a loaded model which this build replaces."""
        replaced = self.replaced
        assert replaced
        keys = ", ".join(replaced.keys)
        condition = f"({keys}) in (select {keys} from {replaced.keys_from})" if keys else replaced.condition
        return self.warehouse.transpile(condition)

    def _batch_columns(self) -> str:
        assert self._candidate
        return quote_all(self.warehouse.columns(self._candidate.table).names)


def _config_of_load(config: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    """Overrides two settings of a loaded model.

    Its `sql_header` has already run when dbt would prepend it. Its columns always follow its SQL, and the macros cannot
    set that because dbt refuses it together with a contract.
    """
    ours = {"sql_header": None, "on_schema_change": "sync_all_columns"}
    return ours[name] if name in ours else config.get(name, *args, **kwargs)
