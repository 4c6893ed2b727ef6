"""The stage of an engine with transactions: dbt's own materialization runs in one, and is paused for each audit.

It replaces a few names in that node's Jinja context. No macro is overridden, and no other node is affected.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import Any

from layergate.dbt.datatests import DBT_PACKAGES
from layergate.dbt.stages.external import read_back
from layergate.dbt.stages.hooks import writes_to
from layergate.dbt.stages.materialization import Materialization, NotBuilt, Overriding
from layergate.dbt.stages.paused import Pausable
from layergate.engine.duck import DuckDB
from layergate.engine.sql import table
from layergate.errors import UserError
from layergate.gate.job import Job
from layergate.gate.stage import Candidate, Outcome, Stage
from layergate.gate.written import OtherWrites
from layergate.project.nodes import Relation

CANDIDATE = "__dbt_tmp"
_WRITES = ("add_query", "rename_relation", "truncate_relation")
_NO_COMMIT = "This model has rules, but its materialization never calls adapter.commit(), so it was not audited."


class _Before(Enum):
    """Where the materialization can be paused, besides just after it has built the candidate."""

    SELECT = auto()
    COMMIT = auto()


class Transaction(Stage):
    def __init__(self, warehouse: DuckDB, job: Job, dbt: Materialization) -> None:
        self._warehouse, self._job, self._dbt = warehouse, job, dbt
        self._watch = _Watch(warehouse, job, dbt, lambda reached: self._materialization.pause(reached))
        self._materialization = Pausable(dbt.run)
        self._reached: _Before | Candidate | None = None
        self._candidate: Candidate | None = None
        self._cleanup = ExitStack()
        self._cached = dbt.context["load_cached_relation"](dbt.context["this"])
        self._is_published = False

    def open(self) -> None:
        if not self._dbt.adapter.catalog_supports_transactions(self._dbt.context["this"]):
            raise UserError("This model has rules, but its catalog has no transactions to hold rows back in.")
        self._drop_leftovers()
        self._watch.install()
        self._resume()

    def build(self, select: str | None) -> Candidate | None:
        if self._reached is _Before.SELECT:
            self._resume(select)
        self._candidate = self._reached if isinstance(self._reached, Candidate) else None
        return self._candidate

    def apply(self) -> Outcome:
        candidate = self._candidate
        if candidate and self._job.node.materialized == "external":  # its file cannot be taken back
            stored = self._cleanup.enter_context(read_back(self._dbt.context, self._warehouse, candidate.table))
            self._watch.writes.audited()
            return Outcome(stored or candidate.table, stored)
        if candidate:
            self._watch.writes.by_candidate(candidate)
            if self._job.load:
                self._job.load.check_columns(self._warehouse.columns(candidate.table))
            self._resume()
        if self._reached is not _Before.COMMIT:
            raise UserError(_NO_COMMIT)
        return self._outcome()

    def publish(self, record: Callable[[], None]) -> Outcome | None:
        if self._reached is _Before.COMMIT:
            self._warehouse.value("select 1")  # fails if an error has aborted the transaction, where COMMIT would not
            record()
        self._is_published = self._is_published or self._reached is _Before.COMMIT
        if self._reached is not None:
            self._resume()
        if self._reached is None:  # the end, so whatever a hook wrote since is visible
            self._is_published = True
        return self._outcome() if self._watch.writes.are_unaudited else None

    def discard(self) -> None:
        self._materialization.cancel()
        self._cleanup.close()
        if self._is_published and self._reached is None:
            return
        adapter = self._dbt.adapter
        adapter.connections.rollback_if_open()
        self._drop_leftovers()
        if not self._is_published:  # dbt's cache of relations knows nothing of a rollback
            adapter.cache_dropped(self._dbt.context["this"])
            if self._cached:
                adapter.cache_added(self._cached)

    def _resume(self, answer: str | None = None) -> None:
        self._reached = self._materialization.resume(answer)
        if self._reached is None and self._dbt.result.status != "success":
            raise NotBuilt(self._dbt.result)

    def _outcome(self) -> Outcome:
        writes, is_visible = self._watch.writes, self._reached is None
        outcome = Outcome(table(self._job.target), writes.written(self._candidate), writes.may_differ, is_visible)
        writes.audited()
        kind = "view" if self._job.node.materialized in ("view", "external") else "table"
        self._dbt.adapter.cache_added(self._dbt.context["this"].incorporate(type=kind))  # for a test that looks it up
        return outcome

    def _drop_leftovers(self) -> None:
        """A Python model commits its candidate by itself, so a rollback or a kill leaves it behind."""
        if self._job.node.language == "python":
            for relation in self._warehouse.tables_like(self._job.target, rf"{CANDIDATE}\d*"):
                if relation.schema in (self._job.target.schema, "main"):
                    self._warehouse.drop(relation)


class _Watch:
    """Stands in for dbt's own functions in the node's context, and pauses the materialization at the gate's steps.

    Of a materialization that is not dbt's own it assumes nothing: its whole target is audited at each commit.
    """

    def __init__(self, warehouse: DuckDB, job: Job, dbt: Materialization, pause: Callable[[Any], Any]) -> None:
        self.writes = OtherWrites(warehouse, job)
        self._warehouse, self._job, self._dbt, self._pause = warehouse, job, dbt, pause
        self._is_python, self._is_builtin = job.node.language == "python", dbt.macro.package_name in DBT_PACKAGES
        self._original = dict(dbt.context)
        self._has_begun, self._in_hook = not self._is_builtin, False
        self._creating: tuple[str, Relation] | None = None
        """The statement that builds the candidate, and its name, until it has run."""
        self._was_redirected = False

    def install(self) -> None:
        context, watched = self._dbt.context, {name: partial(self._write, name) for name in _WRITES}
        context["adapter"] = Overriding(context["adapter"], execute=self._execute, commit=self._commit, **watched)
        context["run_hooks"] = self._run_hooks
        if self._is_builtin:
            context["create_table_as"], context["submit_python_job"] = self._create_table_as, self._submit_python_job
        if context["config"].get("sql_header"):
            self.writes.will_change()
        if self._job.load:
            context["layergate_replaced"] = self._replaced
            context["config"] = Overriding(context["config"], get=partial(_config_of_load, context["config"]))

    def _run_hooks(self, hooks: Any, inside_transaction: bool = True) -> Any:
        begins = inside_transaction and not self._has_begun
        has_hooks = any(hook.get("transaction") for hook in hooks)
        if inside_transaction and (not self._is_python or has_hooks):  # a Python model writes on a cursor of its own
            self._begin()
        self._in_hook = True
        try:
            output = self._original["run_hooks"](hooks, inside_transaction=inside_transaction)
        finally:
            self._in_hook = False
        self._has_begun |= begins
        if begins and not self._is_python:  # again, in case a hook committed
            self._begin()
        return output

    def _create_table_as(self, temporary: bool, relation: Any, *args: Any, **kwargs: Any) -> str:
        if self._in_hook or not self._has_begun:
            return self._original["create_table_as"](temporary, relation, *args, **kwargs)
        if not self._is_python:
            self._begin()
        elif relation.identifier == self._job.target.name:  # it would be visible at once
            relation = relation.incorporate(path={"identifier": relation.identifier + CANDIDATE})
            self._was_redirected = True
        if load := self._job.load:  # only now, since its SELECT can need what a pre-hook or the header sets up
            if header := load.outlook.model.template.header:
                self._execute(header)
            args = (self._pause(_Before.SELECT), *args[1:])
        sql = self._original["create_table_as"](temporary, relation, *args, **kwargs)
        database, schema = (None, None) if temporary else (relation.database, relation.schema)
        self._creating = (sql.strip(), Relation(database, schema, relation.identifier))
        return sql

    def _execute(self, sql: str, *args: Any, **kwargs: Any) -> Any:
        creates_candidate = self._creating is not None and self._creating[0] in sql
        if not creates_candidate:
            self._may_write(sql)
        if self._connection.transaction_open and self._warehouse.commits(sql):
            raise UserError(
                f"A hook or macro of {self._job.node.name} ends the transaction by itself, which would publish "
                "rows before they are audited. Remove its BEGIN and COMMIT, or give the hook `transaction: false`."
            )
        response = self._original["adapter"].execute(sql, *args, **kwargs)
        if creates_candidate:
            self._pause_at_candidate()
        return response

    def _submit_python_job(self, *args: Any, **kwargs: Any) -> Any:
        response = self._original["submit_python_job"](*args, **kwargs)
        if self._creating:
            self._begin()
            self._pause_at_candidate()
            if self._was_redirected:
                self._warehouse.move(
                    replace(self._job.target, name=self._job.target.name + CANDIDATE), self._job.target
                )
        return response

    def _pause_at_candidate(self) -> None:
        assert self._creating
        relation, self._creating = self._creating[1], None
        target, snapshot = self._job.target, self._job.snapshot  # whose own candidate has two rows for each change
        replaces = relation in (target, replace(target, name=target.name + CANDIDATE))
        self._pause(Candidate(self._warehouse.keep(snapshot.select) if snapshot else table(relation), replaces))

    def _commit(self) -> Any:
        if self._has_begun and self.writes.are_unaudited and self._warehouse.exists(self._job.target):
            self._pause(_Before.COMMIT)
        return self._original["adapter"].commit()

    def _write(self, method: str, *args: Any, **kwargs: Any) -> Any:
        self._may_write(" ".join(map(str, [*args, *kwargs.values()])))
        return getattr(self._original["adapter"], method)(*args, **kwargs)

    def _may_write(self, statement: str) -> None:
        target = self._job.target
        if self._in_hook and not self._has_begun and writes_to(statement, str(target.schema), target.name):
            self._begin()  # a `before_begin` hook: a block must undo it too
        if (self._in_hook or not self._is_builtin) and target.name.lower() in statement.lower():
            self.writes.will_change()

    def _replaced(self) -> str:
        """The condition for a published row of a loaded model to make way."""
        assert self._job.load
        replaced = self._job.load.replaced()
        keys = ", ".join(replaced.keys)
        return f"({keys}) in (select {keys} from {replaced.keys_from})" if keys else replaced.condition

    @property
    def _connection(self) -> Any:
        return self._dbt.adapter.connections.get_thread_connection()

    def _begin(self) -> None:
        """dbt opens no transaction for a seed's `drop`, nor at all under `disable_transactions`."""
        if not self._connection.transaction_open:
            self._dbt.adapter.connections.begin()


def _config_of_load(config: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    """A loaded model's header has run by the time that dbt would put it in front of the SELECT.

    Its columns follow its SQL, which the macros cannot configure, since dbt refuses that beside a contract.
    """
    ours = {"sql_header": None, "on_schema_change": "sync_all_columns"}
    return ours[name] if name in ours else config.get(name, *args, **kwargs)
