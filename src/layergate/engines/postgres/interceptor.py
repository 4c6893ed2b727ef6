"""Adapts the gate's transaction to PostgreSQL, where readers must not wait for an audit and triggers can write."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from layergate.dbt.materialization import Materialization, MethodOverrides
from layergate.dbt.stages.interceptor import NOT_PASSED, Hooks, Interceptor
from layergate.engines.postgres.columns import alterations
from layergate.engines.postgres.postponing import PostponingAdapter
from layergate.engines.postgres.reach import stays_in_named_tables
from layergate.engines.postgres.statements import locks_readers
from layergate.engines.postgres.warehouse import Postgres
from layergate.gate.job import Job
from layergate.gate.written import have_same_rows
from layergate.partitions.handover import ReplacedRows
from layergate.warehouse.sql import literal, table
from layergate.warehouse.statements import Statement, statements

_VERSION = """
with recursive parts (oid) as (
    select to_regclass({0})::oid union select inhrelid from pg_inherits join parts on inhparent = parts.oid
)
select
    relfilenode,
    array(select (attname, atttypid, atttypmod)::text from pg_attribute where attrelid = c.oid order by attnum),
    case relkind when 'v' then pg_get_viewdef(oid) end,
    case when current_setting('track_counts')::boolean then pg_stat_get_xact_tuples_inserted(oid)
        + pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid) else random() end
from pg_class as c
where oid in (select oid from parts)
order by oid
"""
"""A query whose result changes whenever this transaction changes a table's rows or columns, by whatever means."""
_HAS_LOGIC = """
select relhastriggers or (relhasrules and relkind <> 'v' and relkind <> 'm') or relhassubclass
    or exists (select 1 from pg_attribute where attrelid = c.oid and (atthasdef or attidentity <> ''))
from pg_class as c where oid = to_regclass({0})
"""
_NO_COMMIT_ERROR = "layergate has not audited this yet"
_NO_COMMIT = f"""
declare layergate_no_commit cursor with hold for select concat('{_NO_COMMIT_ERROR}', left(random()::text, 0))::int
"""
"""A COMMIT has to run this cursor's query, and so fails, until we close it. It stops any that the guard has missed."""
_FIRE_TRIGGERS = "set constraints all immediate"
"""Or a deferred trigger would fire at the commit, after the audit."""
_KEEPS_COLUMNS = ("create table", "create temporary table", "insert", "delete")
_NEEDS_OWN_TRANSACTION = ("25001", "2D000")


class PostgresInterceptor(Interceptor):
    warehouse: Postgres

    def __init__(self, warehouse: Postgres, job: Job, dbt: Materialization) -> None:
        super().__init__(warehouse, job, dbt)
        is_kept = job.node.materialized in ("incremental", "snapshot") or not self._is_builtin
        found = warehouse.server.execute(_HAS_LOGIC.format(literal(table(job.target)))) if is_kept else []
        self._has_logic = any(has_logic for (has_logic,) in found)
        """Whether the table has triggers, rules, partitions or defaults, which can change a row as it is written."""
        has_users_sql = job.node.hooks or dbt.context["config"].get("sql_header") or self._guard.is_holding
        is_usual = self._is_builtin and job.node.materialized in ("table", "incremental")
        self._is_plain = is_usual and not (has_users_sql or self._has_logic)
        """Whether only its SELECT can do anything that dbt's own statements do not show."""
        self._postponing: PostponingAdapter | None = None
        if found if is_kept else dbt.context["load_cached_relation"](dbt.context["this"]):
            may_rehearse = (
                self._is_builtin and bool(job.write.copies_batch or job.write.snapshot) and not self._has_logic
            )
            self._postponing = PostponingAdapter(warehouse, dbt.context, self._audit_early, may_rehearse=may_rehearse)
            dbt.context["adapter"] = self._original["adapter"] = self._postponing
        self._hooks_ahead = [hook.sql for hook in dbt.model.config.post_hook if hook.transaction]
        """The post-hooks that have not yet run to their end."""
        self._audits_early = self._is_builtin
        self._trial: str | None = None

    @property
    def pending_table(self) -> str:
        stand_in = self._postponing and self._postponing.stand_in
        return self._trial or (stand_in.render() if stand_in else table(self.job.target))

    def install(self) -> None:
        super().install()
        if self.job.is_loaded:
            context = self.dbt.context
            context["process_schema_changes"] = self._sync_columns
            context["adapter"] = MethodOverrides(context["adapter"], expand_target_column_types=lambda **_: "")

    def after_audit_passed(self) -> None:
        super().after_audit_passed()
        self.warehouse.after_audit_passed()

    def _open_transaction(self) -> None:
        """dbt leaves BEGIN to psycopg2, which sends none after dbt's first COMMIT, nor under `autocommit`."""
        self.warehouse.server.begin(in_one_snapshot=self.job.needs_one_snapshot)
        self.warehouse.server.execute(_NO_COMMIT)

    def _current_transaction(self) -> int:
        server = self.warehouse.server
        return server.is_idle if self._is_plain else server.execute("select txid_current()")[0][0]

    def _end_transaction(self, how: str) -> None:
        if how == "commit":
            self.warehouse.server.execute("close layergate_no_commit")
        is_bare = self._is_plain and self.job.node.materialized == "table" and not self.warehouse.has_temporary_objects
        self.warehouse.server.end(how, has_temporary_objects=not is_bare)
        if how == "rollback":
            self.warehouse.forget_columns()

    def _before_adapters_statement(self, sql: str) -> None:
        super()._before_adapters_statement(sql)
        if not (self._is_plain and all(each.starts_with(*_KEEPS_COLUMNS) for each in statements(sql, "postgres"))):
            self.warehouse.forget_columns()

    def _needs_own_transaction(self, error: BaseException) -> bool:
        return getattr(error.__cause__, "pgcode", None) in _NEEDS_OWN_TRANSACTION or _NO_COMMIT_ERROR in str(error)

    def _audit(self) -> None:
        super()._audit()
        if self._postponing:
            self._postponing.run_postponed()

    def _pause_at_candidate(self) -> None:
        assert self._creating
        warehouse, built = self.warehouse, table(self._creating[1])
        is_batch = self._creating[1].schema is None and not self.job.write.snapshot
        if not is_batch and (self.job.is_loaded or self.job.suite.rules) and warehouse.is_replicated(built):
            warehouse.server.execute(f"alter table {built} replica identity full")  # we delete from it
        super()._pause_at_candidate()
        if is_batch:  # The batch's exact types may differ from the table's where our names for them do not.
            brought, held = warehouse.exact_types(built, table(self.job.target))
            if self._has_logic or not brought.items() <= held.items():
                self.writes.before_write()

    def _sync_columns(self, on_schema_change: str, batch: Any, target: Any) -> list[Any]:
        staying = None if self.replaced == ReplacedRows("true") else f"not coalesce({self._replaced()}, false)"
        for statement in list(alterations(self.warehouse, target.render(), batch.render(), staying)):
            self._send("execute", statement)
        return self.warehouse.columns(batch.render()).names  # or dbt would look the table's up

    def _pause_at_outcome(self, *, is_provisional: bool = False) -> None:
        if not self._is_plain:
            with self._watching():
                self.warehouse.server.execute(_FIRE_TRIGGERS)
        if self._has_begun and self.writes.are_unaudited and (self._is_plain or self._version()):
            outcome = replace(self._outcome(), is_provisional=is_provisional)
            self._audits_early &= self._pause(outcome) is not NOT_PASSED

    def _audit_early(self) -> None:
        """Audits before dbt takes a lock that blocks readers, unless a later hook is known to change the rows."""
        ahead = list(map(self._outline, self._hooks_ahead))
        if self._audits_early and not any(hook.is_known_to_write(self.job.target) for hook in ahead):
            self._pause_at_outcome(is_provisional=not all(hook.is_inert for hook in ahead))

    def _run_hooks(self, hooks: Any, inside_transaction: bool = True) -> Any:
        if not (inside_transaction and self._has_begun and hooks is self.dbt.context["post_hooks"]):
            return super()._run_hooks(hooks, inside_transaction)
        for hook in (hook for hook in hooks if hook.get("transaction")):
            super()._run_hooks([hook])
            self._hooks_ahead = self._hooks_ahead[1:]
        return ""

    def _is_harmless(self, sent: Sequence[Statement]) -> bool:
        return not any(map(self._may_write, sent)) and stays_in_named_tables(self.warehouse.server, sent)

    def _may_write(self, statement: Statement) -> bool:
        target, stand_in = self.job.target, self._postponing and self._postponing.stand_in
        return any(statement.may_write(target.schema, n) for n in [target.name, *([stand_in.name] if stand_in else ())])

    def _before_write(self, sent: Sequence[Statement]) -> None:
        """Announces only plain writes. `_watching` proves of any other statement whether it changed the table."""
        if any(each.written and self._may_write(each) for each in sent):
            self.writes.before_write()
        self.warehouse.server.savepoint()  # a `truncate` in the subtransaction that made the table leaves no trace

    @contextmanager
    def _watching(self) -> Iterator[None]:
        before = self._version()
        yield
        if self._version() != before:
            self.writes.has_changed()
            self.warehouse.forget_columns()

    def _version(self) -> list[Any]:
        return self.warehouse.server.execute(_VERSION.format(literal(self.pending_table)))

    def _build_candidate(self, send: Callable[[], Any]) -> Any:
        """A function in an increment's SELECT can write to the table."""
        assert self._creating
        with nullcontext() if self._creating[1].schema is not None else self._watching():
            response = send()
            if self._is_plain:
                self.warehouse.server.execute(_FIRE_TRIGGERS)
            return response

    def _run_dbts(self, sql: str, send: Callable[[], Any]) -> Any:
        if not self._postponing:
            return send()
        self._postponing.is_running_user_sql = False
        is_view = self.job.node.materialized == "materialized_view"
        if is_view and [each.starts_with("refresh") for each in statements(sql, "postgres")] == [True]:
            return self._refresh_view(send)
        return send()

    def _run_users(self, sql: str, sent: Sequence[Statement], send: Callable[[], Any]) -> Any:
        if self._postponing and (self._hooks or not self._is_builtin):
            self._postponing.is_running_user_sql = True
            self._prepare_for_user_sql(self._postponing, sql, sent)
        self._before_users(sent)
        if not (self._is_builtin and self._guard.is_holding):
            return send()
        with self._watching():
            return send()

    def _prepare_for_user_sql(self, postponing: PostponingAdapter, sql: str, sent: Sequence[Statement]) -> None:
        """Audits and runs the postponed steps before a user's statement, if the statement requires it.

        It can run on the new table before the swap only if it reaches that table as `{{ this }}` and in no other way.
        """
        if postponing.stand_in:
            can_run = postponing.can_run_hooks and not postponing.names_a_moved_table(sql)
            can_run &= not any(each.needs_no_transaction for each in sent)  # it would run later, by the stand-in's name
            if not (can_run and stays_in_named_tables(self.warehouse.server, sent)):
                postponing.run_postponed()
        elif self._has_built and self._hooks is Hooks.IN_TRANSACTION and any(map(locks_readers, sent)):
            self._audit_early()

    def _refresh_view(self, send: Callable[[], Any]) -> Any:
        """Audits a materialized view's query first, since a refresh locks the view, and compares the rows after."""
        warehouse, target = self.warehouse, table(self.job.target)
        query = warehouse.server.execute(f"select pg_get_viewdef({literal(target)}::regclass)")[0][0].rstrip(";")
        self._trial = trial = warehouse.create_temp_table(f"select * from ({warehouse.raw_sql(query + chr(10))})")
        self._audit_early()
        self._trial, response = None, send()
        if not (self.writes.are_unaudited or have_same_rows(warehouse, trial, target)):
            self.writes.has_changed()
        return response
