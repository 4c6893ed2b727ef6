"""Follows dbt's materialization of one node inside a transaction, and pauses it at the gate's steps.

It replaces a few names in that node's Jinja context. No macro is overridden, and no other node is affected.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import Enum, auto
from functools import partial
from typing import Any

from dbt_common.exceptions import DbtRuntimeError

from layergate.dbt.data_tests import is_builtin_package
from layergate.dbt.engine import engine_of
from layergate.dbt.materialization import Materialization, MethodOverrides
from layergate.dbt.stages.guard import EXEMPT, NOTHING, WAS_ROLLED_BACK, Guard
from layergate.dbt.stages.hooks import Outline, outline
from layergate.dbt.stages.paused import Pausable
from layergate.errors import UserError
from layergate.gate.job import Job
from layergate.gate.stage import Candidate, Outcome
from layergate.gate.written import WriteTracker
from layergate.partitions.handover import ReplacedRows
from layergate.project.nodes import Relation
from layergate.warehouse.base import Warehouse
from layergate.warehouse.sql import quote_all, table
from layergate.warehouse.statements import Statement, statements

CANDIDATE = "__dbt_tmp"
BEFORE_SELECT = object()
"""A loaded model pauses with this to get its SELECT. Every model also pauses with its `Candidate` and `Outcome`."""
NOT_PASSED = object()
"""The materialization is resumed with this after a provisional outcome has failed its audit."""
_KINDS = {"view": "view", "external": "view", "materialized_view": "materialized_view"}
_NO_TABLE = f"This model has rules, but its materialization left no table to audit. Nothing was published. {EXEMPT}"
_NOT_THIS = (
    "This full refresh is built under another name, and a hook writes to the published table, where it would not be "
    f"audited. That statement was not run. Name the table as `{{{{ this }}}}`. {EXEMPT}"
)
_ONE_TRANSACTION = (
    "layergate runs a model and its hooks in one transaction, which only the audit can commit. "
    f"It was rolled back. If this statement needs a transaction of its own, it cannot be gated. {EXEMPT}"
)


class Hooks(Enum):
    """Which hooks are running."""

    BEFORE_BEGIN = auto()
    IN_TRANSACTION = auto()
    AFTER_COMMIT = auto()


class Interceptor(ABC):
    """Intercepts one materialization, and commits once, after the audit that follows its last write.

    A custom materialization is audited at its end, as a whole table.
    """

    def __init__(self, warehouse: Warehouse, job: Job, dbt: Materialization) -> None:
        self.warehouse, self.job, self.dbt = warehouse, job, dbt
        self.materialization = Pausable(self._run)
        self.writes = WriteTracker(warehouse, job)
        self.has_committed = False
        self.replaced: ReplacedRows | None = None
        self._is_builtin = is_builtin_package(dbt.macro.package_name)
        self._original = dict(dbt.context)
        self._connection = dbt.adapter.connections.get_thread_connection()
        self._guard: Guard = self._connection.handle
        if not isinstance(self._guard, Guard):  # there is one already if the model's Jinja wrote to the table
            self._guard = Guard(self._connection, warehouse.dialect.name, self._before_adapters_statement)
        self._guard.before_statement = self._before_adapters_statement
        self._transaction_id: int | None = None
        self._has_begun = not self._is_builtin
        """Whether the materialization has come to the place where dbt begins its transaction."""
        self._hooks: Hooks | None = None
        self._is_sending = self._has_moved_a_hook = False
        self._creating: tuple[str, Relation] | None = None
        """The statement that builds the candidate, and its name, until it has run."""
        self._candidate: Candidate | None = None

    # What an engine provides

    @abstractmethod
    def _open_transaction(self) -> None:
        """Begins a transaction, unless one is open."""

    @abstractmethod
    def _current_transaction(self) -> int: ...

    @abstractmethod
    def _end_transaction(self, how: str) -> None:
        """`how` is `commit` or `rollback`."""

    @abstractmethod
    def _is_harmless(self, sent: Sequence[Statement]) -> bool:
        """Whether a user's statements are proven to leave the model's table as it is."""

    def _needs_own_transaction(self, error: BaseException) -> bool:
        return False

    @property
    def pending_table(self) -> str:
        """The table that now holds the rows to be published."""
        return table(self.job.target)

    # What the stage calls

    def install(self) -> None:
        context = self.dbt.context
        self._guard.install()
        if self._guard.is_holding:
            self._begin()
            self.writes.has_changed()
        sending = {name: partial(self._send, name) for name in ("execute", "add_query")}
        context["adapter"] = MethodOverrides(context["adapter"], commit=self._on_commit, **sending)
        context["run_hooks"] = self._run_hooks
        if self._is_builtin:
            context["create_table_as"] = self._create_table_as
        if context["config"].get("sql_header"):
            self.writes.before_write()
        if self.job.is_loaded:
            context["layergate_replaced"], context["layergate_columns"] = self._replaced, self._batch_columns
            context["config"] = MethodOverrides(context["config"], get=partial(_config_of_load, context["config"]))

    def after_audit_passed(self) -> None:
        self._check_transaction()
        self.writes.passed()

    def close(self) -> None:
        """Rolls back whatever is not committed, and gives dbt its connection back."""
        self._guard.remove()
        if self._guard.is_holding:
            with suppress(UserError):  # an error or a lost connection has rolled back already
                self._end_transaction("rollback")
            self._connection.transaction_open = self._guard.is_holding = False
        elif not self.has_committed:
            self.dbt.adapter.connections.rollback_if_open()

    # The transaction

    def _run(self) -> None:
        try:
            if not self._is_builtin:
                self._begin()
            self.dbt.run()
            if self.dbt.result.status == "success":
                self._commit()
        except DbtRuntimeError as error:
            if self._guard.refusal:
                raise self._guard.refusal from None
            differs = self._has_moved_a_hook or self._guard.has_ignored_a_commit or self._needs_own_transaction(error)
            if self.has_committed:
                error.msg += "\nThe audited rows are published: this failed after their commit."
            elif differs and self._guard.was_rolled_back:
                error.msg += f"\n{_ONE_TRANSACTION}"
            raise

    def _begin(self) -> None:
        """dbt opens no transaction for a seed's `drop`, nor at all under some settings of a profile."""
        if self._transaction_id is None:
            self._open_transaction()
            self._guard.is_holding = self._connection.transaction_open = True
            self._transaction_id = self._current_transaction()

    def _check_transaction(self) -> None:
        """Raises if the transaction that we began is no longer the open one."""
        if self._guard.was_rolled_back:
            raise UserError(WAS_ROLLED_BACK)
        if self._guard.is_holding and self._transaction_id != self._current_transaction():
            raise UserError(f"This model's code ended its transaction, which cannot be undone or audited. {EXEMPT}")

    def _on_commit(self) -> str:
        """Stands for `adapter.commit()`. Only the call that ends one of dbt's own materializations does anything."""
        callers = (name.split(".")[1] for name in self.dbt.context["context_macro_stack"].call_stack)
        if not self._guard.is_holding:
            self._original["adapter"].commit()
        elif self._hooks or not (self._is_builtin and self._has_built and all(map(is_builtin_package, callers))):
            self._guard.has_ignored_a_commit = True
        elif self._late_hooks_are_inert:
            self._commit()
        else:  # They see only audited rows, and the commit waits for them.
            self._audit()
        return ""

    def _audit(self) -> None:
        self._begin()
        self._pause_at_outcome()
        if self.writes.are_unaudited:
            raise UserError(_NO_TABLE)

    def _commit(self) -> None:
        if self.has_committed:
            return
        self._audit()
        self._check_transaction()
        self._end_transaction("commit")
        self._connection.transaction_open = self._guard.is_holding = False
        self.has_committed = True
        self._run_waiting()

    def _run_waiting(self) -> None:
        """Runs the statements that were put off: after the commit, or before one that may depend on them."""
        for sent in self._guard.take_waiting():
            sql = ";\n".join(each.sql for each in sent)
            send = partial(self._original["adapter"].execute, sql)
            if self.has_committed:
                send()
            else:
                self._run_users(sql, sent, send)

    # Hooks

    def _run_hooks(self, hooks: Any, inside_transaction: bool = True) -> Any:
        """A Python model writes on a cursor of its own, so without hooks its transaction begins after that."""
        if inside_transaction and (self.job.node.language == "sql" or any(hook.get("transaction") for hook in hooks)):
            self._begin()
        is_late = not inside_transaction and hooks is self.dbt.context["post_hooks"]
        kind = Hooks.IN_TRANSACTION if inside_transaction else Hooks.AFTER_COMMIT if is_late else Hooks.BEFORE_BEGIN
        with self._running(kind):
            output = self._original["run_hooks"](hooks, inside_transaction=inside_transaction)
        self._has_begun |= inside_transaction
        if is_late and self._is_builtin:
            self._commit()
        return output

    @contextmanager
    def _running(self, hooks: Hooks | None) -> Iterator[None]:
        outer, self._hooks = self._hooks, hooks
        try:
            yield
        finally:
            self._hooks = outer

    @property
    def _late_hooks_are_inert(self) -> bool:
        late = (hook.sql for hook in self.dbt.model.config.post_hook if not hook.transaction)
        return all(self._outline(hook).is_inert for hook in late)

    def _outline(self, hook: str) -> Outline:
        return outline(hook, self.dbt.context["this"], self.warehouse.dialect.name)

    # Statements

    @property
    def _has_built(self) -> bool:
        """Whether dbt has run the statement that writes the model's rows."""
        return "main" in self.dbt.context["_sql_results"]

    def _send(self, method: str, sql: str, *args: Any, **kwargs: Any) -> Any:
        """Stands for `adapter.execute` and `adapter.add_query`."""
        send = partial(getattr(self._original["adapter"], method), sql, *args, **kwargs)
        if self.has_committed:
            return send()
        was_sending, self._is_sending = self._is_sending, True
        try:
            if self._creating and self._creating[0] in sql:
                response = self._build_candidate(send)
                self._pause_at_candidate()
                return response
            if self._is_builtin and not (self._hooks or self._has_built):
                return self._run_dbts(sql, send)
            sent = statements(sql, self.warehouse.dialect.name)
            fetches = args[1] if len(args) > 1 else kwargs.get("fetch")
            if method == "execute" and self._can_wait(sent, fetches=bool(fetches)):
                self._guard.put_off(sent)
                return self._original["adapter"].execute(NOTHING, *args, **kwargs)
            self._run_waiting()
            return self._run_users(sql, sent, send)
        finally:
            self._is_sending = was_sending

    def _can_wait(self, sent: Sequence[Statement], *, fetches: bool) -> bool:
        """Whether they run after the commit, because they have to or because a post-hook asks for that."""
        work = [each for each in sent if not each.begins_or_commits]
        if self._guard.is_holding and work and all(each.needs_no_transaction for each in work):
            return True
        is_read = fetches and any(each.may_return_rows for each in sent)
        return self._hooks is Hooks.AFTER_COMMIT and not is_read and self._is_harmless(sent)

    def _build_candidate(self, send: Callable[[], Any]) -> Any:
        return send()

    def _run_dbts(self, sql: str, send: Callable[[], Any]) -> Any:
        return send()

    def _run_users(self, sql: str, sent: Sequence[Statement], send: Callable[[], Any]) -> Any:
        """Runs SQL from a hook, from a custom materialization, or from any macro after the rows are written."""
        self._before_users(sent)
        return send()

    def _before_adapters_statement(self, sql: str) -> None:
        """Sees the statements of the adapter's other methods, such as `drop_relation`, where a hook calls those."""
        if self._hooks and not (self._is_sending or self.has_committed):
            with self._running(None):
                self._run_waiting()
                self._before_users(statements(sql, self.warehouse.dialect.name))

    def _before_users(self, sent: Sequence[Statement]) -> None:
        own = self.job.node.relation
        is_aside = own.name.lower() != self.job.target.name.lower()
        if is_aside and any(each.written and each.may_write(own.schema, own.name, own.database) for each in sent):
            raise UserError(_NOT_THIS)
        if self._is_builtin and not self._is_harmless(sent):
            self._has_moved_a_hook |= self._hooks in (Hooks.BEFORE_BEGIN, Hooks.AFTER_COMMIT)
            self._begin()
            self._before_write(sent)

    def _before_write(self, sent: Sequence[Statement]) -> None:
        self.writes.before_write()

    # The candidate and the outcome

    def _create_table_as(self, temporary: bool, relation: Any, *args: Any, **kwargs: Any) -> str:
        if self._hooks or not self._has_begun:
            return self._original["create_table_as"](temporary, relation, *args, **kwargs)
        relation = self._place_of_candidate(relation)
        # Ask for the SELECT only now, because it can need what a pre-hook or the header sets up.
        if self.job.is_loaded:
            if header := self._original["config"].get("sql_header"):
                self._send("execute", header)
            args = (self._pause(BEFORE_SELECT), *args[1:])
        sql = self._original["create_table_as"](temporary, relation, *args, **kwargs)
        stored = engine_of(self.dbt.adapter).stored_as(relation)
        self._creating = (sql.strip(), Relation(None, None, stored.name) if temporary else stored)
        return sql

    def _place_of_candidate(self, relation: Any) -> Any:
        """Returns where dbt should build the candidate instead of `relation`, so that no reader sees it."""
        self._begin()
        return relation

    def _pause(self, reached: object) -> Any:
        """The gate runs meanwhile, and what its macros send is no hook's."""
        self._check_transaction()
        with self._running(None):
            return self.materialization.pause(reached)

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
        self._pause(self._candidate)

    def _pause_at_outcome(self) -> None:
        if self.writes.are_unaudited and self.warehouse.exists(self.job.target):
            self._pause(self._outcome())

    def _outcome(self) -> Outcome:
        rows, kind = self.pending_table, _KINDS.get(self.job.node.materialized, "table")
        if self._is_builtin:  # for a test that looks it up. dbt has added what a custom materialization returned.
            self.dbt.adapter.cache_added(self.dbt.context["this"].incorporate(type=kind))
        return Outcome(rows, self.writes.written(self._candidate, rows), self.writes.may_differ)

    # A loaded model's macros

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
