"""Adapts the gate's transaction to PostgreSQL, where readers must not wait for an audit and triggers can write."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from layergate.dbt.stages.hooks import writes_to
from layergate.dbt.stages.interceptor import NOT_PASSED, Interceptor
from layergate.dbt.stages.materialization import Materialization, MethodOverrides
from layergate.engines.postgres.columns import alterations
from layergate.engines.postgres.lock import BuildLock
from layergate.engines.postgres.postponing import PostponingAdapter
from layergate.engines.postgres.statements import keeps_rows, locks_readers, runs_code
from layergate.engines.postgres.warehouse import Postgres
from layergate.errors import UserError
from layergate.gate.job import Job
from layergate.warehouse.sql import literal, table

_VERSION = """
select
    relfilenode,
    array(select (attname, atttypid, atttypmod)::text from pg_attribute where attrelid = c.oid order by attnum),
    case relkind when 'v' then pg_get_viewdef(oid) end,
    case when current_setting('track_counts')::boolean then pg_stat_get_xact_tuples_inserted(oid)
        + pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid) else random() end
from pg_class as c
where oid = to_regclass({0}) or oid in (select relid from pg_partition_tree(to_regclass({0})))
order by oid
"""
"""A query whose result changes whenever this transaction changes a table's rows or columns, by whatever means."""
_HAS_LOGIC = """
select relhastriggers or (relhasrules and relkind <> 'v' and relkind <> 'm') or relkind = 'p'
    or exists (select 1 from pg_attribute where attrelid = c.oid and (atthasdef or attidentity <> ''))
from pg_class as c where oid = to_regclass({0})
"""
_CHANGES_ROWS = re.compile(r"\b(insert|update|delete|merge|truncate)\b|\b(add|alter)\s+column\b", re.I)


class PostgresInterceptor(Interceptor):
    warehouse: Postgres

    def __init__(self, warehouse: Postgres, job: Job, dbt: Materialization, lock: BuildLock) -> None:
        super().__init__(warehouse, job, dbt)
        self._has_logic = any(
            found for (found,) in warehouse.server.execute(_HAS_LOGIC.format(literal(table(job.target))))
        )
        """Whether the table has triggers, rules, partitions or defaults, which can change a row as it is written."""
        self._postponing: PostponingAdapter | None = None
        if warehouse.exists(job.target):
            may_rehearse = (
                self._is_builtin and bool(job.write.copies_batch or job.write.snapshot) and not self._has_logic
            )
            self._postponing = PostponingAdapter(warehouse, dbt.context, self._audit_early, may_rehearse=may_rehearse)
            dbt.context["adapter"] = self._original["adapter"] = self._postponing
        self._lock = lock
        self._transaction_id: int | None = None
        self._hooks_ahead = [hook.sql for hook in dbt.model.config.post_hook if hook.transaction]
        """The post-hooks that have not yet run to their end."""
        self._is_after_build, self._audits_early = False, True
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
        if self._transaction_id != self._current_transaction():
            raise UserError("An error in a macro has rolled this model's transaction back. Nothing was published.")
        self._lock.check()
        self.warehouse.after_audit_passed()

    def rollback(self) -> None:
        with suppress(UserError):  # a lost connection has rolled back by itself
            self.warehouse.server.end("rollback")
        super().rollback()

    @property
    def _is_in_transaction(self) -> bool:
        return self._transaction_id is not None

    def _begin(self) -> None:
        """dbt leaves BEGIN to psycopg2, which sends none after dbt's first COMMIT, nor under `autocommit`."""
        super()._begin()
        if self._transaction_id is None:
            self.warehouse.server.begin()
            self._transaction_id = self._current_transaction()

    def _current_transaction(self) -> int:
        return self.warehouse.server.execute("select txid_current()")[0][0]

    def _commit(self) -> Any:
        response = super()._commit()
        self.warehouse.server.end("commit")
        self._transaction_id = None
        return response

    def _pause_at_candidate(self) -> None:
        assert self._creating
        warehouse, built = self.warehouse, table(self._creating[1])
        is_batch = self._creating[1].schema is None and not self.job.write.snapshot
        if not is_batch and (self.job.is_loaded or self.job.suite.rules) and warehouse.is_replicated(built):
            warehouse.server.execute(f"alter table {built} replica identity full")  # we delete from it
        super()._pause_at_candidate()
        if is_batch:  # The batch's exact types may differ from the table's where our names for them do not.
            brought, held = (warehouse.exact_types(each) for each in (built, table(self.job.target)))
            if self._has_logic or not brought.items() <= held.items():
                self.writes.before_write()

    def _sync_columns(self, on_schema_change: str, batch: Any, target: Any) -> list[Any]:
        staying = f"not coalesce({self._replaced()}, false)"
        for statement in list(alterations(self.warehouse, target.render(), batch.render(), staying)):
            self._execute(statement)
        return []

    def _pause_at_outcome(self, *, is_provisional: bool = False) -> None:
        before = self._version()
        self.warehouse.server.execute("set constraints all immediate")  # or a deferred trigger would fire at the commit
        if self._version() != before:
            self.writes.has_changed()
        if self._has_begun and self.writes.are_unaudited and before:
            outcome = replace(self.outcome(), is_provisional=is_provisional)
            if self.materialization.pause(outcome) is NOT_PASSED:
                self.writes.may_differ, self.writes.are_unaudited, self._audits_early = outcome.is_altered, True, False

    def _audit_early(self) -> None:
        """Audits before dbt takes a lock that blocks readers, unless a later hook is known to change the rows."""
        if self._audits_early and not any(map(self._changes_rows, self._hooks_ahead)):
            self._pause_at_outcome(is_provisional=not all(map(keeps_rows, self._hooks_ahead)))

    def _run_hooks(self, hooks: Any, inside_transaction: bool = True) -> Any:
        if not (inside_transaction and self._has_begun and hooks is self.dbt.context["post_hooks"]):
            return super()._run_hooks(hooks, inside_transaction)
        self._is_after_build = True
        for hook in (hook for hook in hooks if hook.get("transaction")):
            super()._run_hooks([hook])
            self._hooks_ahead = self._hooks_ahead[1:]
        return ""

    def _execute(self, sql: str, *args: Any, **kwargs: Any) -> Any:
        if self._is_builtin and not self._in_hook:
            if self._postponing:
                self._postponing.is_running_user_sql = False
            if self._postponing and f"refresh materialized view {self.dbt.context['this']}" in sql:
                return self._refresh_view(sql, *args, **kwargs)
            return super()._execute(sql, *args, **kwargs)
        if not (self._in_hook or self.has_committed):
            self._begin()
        if self._postponing:
            self._postponing.is_running_user_sql = True
            self._prepare_for_user_sql(self._postponing, sql)
        before = self._state(sql)
        response = super()._execute(sql, *args, **kwargs)
        if self._state(sql) != before:
            self.writes.has_changed()
        return response

    def _state(self, sql: str) -> object:
        """Returns a value that differs before and after a statement if the statement changed the table."""
        if self._is_in_transaction:
            return self._version()
        if not (self.has_committed and runs_code(sql)):
            return None
        warehouse, target = self.warehouse, table(self.job.target)
        return warehouse.rows(f"select count(*), {warehouse.checksum(warehouse.columns(target))} from {target}")

    def _prepare_for_user_sql(self, postponing: PostponingAdapter, sql: str) -> None:
        """Audits and runs the postponed steps before a user's statement, if the statement requires it.

        It can run on the new table before the swap only if it refers to that table as `{{ this }}` and in no other way.
        """
        if postponing.stand_in:
            others = postponing.redirected(sql).replace(postponing.stand_in.render(), "")
            is_named_otherwise = re.search(rf"(?<!\w){re.escape(self.job.target.name)}(?!\w)", others, re.I)
            if not postponing.can_run_hooks or is_named_otherwise or runs_code(sql):
                postponing.run_postponed()
        elif self._is_after_build and self._is_in_transaction and locks_readers(sql):
            self._audit_early()

    def _refresh_view(self, sql: str, *args: Any, **kwargs: Any) -> Any:
        """Audits a materialized view's query first, since a refresh locks the view, and compares the rows after."""
        warehouse, target = self.warehouse, table(self.job.target)
        query = warehouse.server.execute(f"select pg_get_viewdef({literal(target)}::regclass)")[0][0].rstrip(";")
        self._trial = trial = warehouse.create_temp_table(f"select * from ({warehouse.raw_sql(query + chr(10))})")
        self._audit_early()
        self._trial, summing = None, f"select {warehouse.checksum(warehouse.columns(trial))} from "
        audited = warehouse.value(summing + trial)
        response = super()._execute(sql, *args, **kwargs)
        if warehouse.value(summing + target) != audited:
            self.writes.has_changed()
        return response

    def _may_change_rows(self, sql: str) -> bool:
        """Looks only for plain writes. Any other change inside the transaction is detected after it has run."""
        return self._changes_rows(sql)

    def _changes_rows(self, sql: str) -> bool:
        return writes_to(sql, str(self.job.target.schema), self.job.target.name) and bool(_CHANGES_ROWS.search(sql))

    def _version(self) -> list[Any]:
        return self.warehouse.server.execute(_VERSION.format(literal(self.pending_table)))
