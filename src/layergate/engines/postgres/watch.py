"""What a transaction needs on PostgreSQL besides: readers are not to wait for an audit, and more things can write."""

import re
from contextlib import suppress
from typing import Any

from layergate.dbt.stages.hooks import writes_to
from layergate.dbt.stages.materialization import Materialization
from layergate.dbt.stages.watch import Watch
from layergate.engines.postgres.lock import BuildLock
from layergate.engines.postgres.postponing import Postponing
from layergate.engines.postgres.statements import locks_readers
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
"""Changes whenever this transaction changes a table's rows or columns, by whatever means."""
_HAS_LOGIC = """
select relhastriggers or (relhasrules and relkind <> 'v' and relkind <> 'm') or relkind = 'p'
    or exists (select 1 from pg_attribute where attrelid = c.oid and (atthasdef or attidentity <> ''))
from pg_class as c where oid = to_regclass({0})
"""
_CHANGES_ROWS = re.compile(r"\b(insert|update|delete|merge|truncate)\b|\b(add|alter)\s+column\b", re.I)


class PostgresWatch(Watch):
    warehouse: Postgres

    def __init__(self, warehouse: Postgres, job: Job, dbt: Materialization, lock: BuildLock) -> None:
        super().__init__(warehouse, job, dbt)
        self._has_logic = any(
            found for (found,) in warehouse.server.execute(_HAS_LOGIC.format(literal(table(job.target))))
        )
        """The table has triggers, rules or defaults, which can change a row on its way in."""
        self._postponing: Postponing | None = None
        if warehouse.exists(job.target):
            may_rehearse = self._is_builtin and bool(job.copies_batch or job.snapshot) and not self._has_logic
            self._postponing = Postponing(warehouse, dbt.context, self._audit_early, may_rehearse=may_rehearse)
            dbt.context["adapter"] = self._original["adapter"] = self._postponing
        self._lock = lock
        self._transaction_id: int | None = None
        self._hooks_ahead = [hook.sql for hook in dbt.model.config.post_hook if hook.transaction]
        """The post-hooks that have not yet run to their end."""
        self._is_after_build = False
        self._trial: str | None = None

    @property
    def pending_table(self) -> str:
        stand_in = self._postponing and self._postponing.stand_in
        return self._trial or (stand_in.render() if stand_in else table(self.job.target))

    def passed(self) -> None:
        if self._transaction_id != self._current_transaction():
            raise UserError("An error in a macro has rolled this model's transaction back. Nothing was published.")
        self._lock.check()
        self.warehouse.passed()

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
        relation = self._creating[1]
        super()._pause_at_candidate()
        if relation.schema is None and not self.job.snapshot:  # a batch, in types that ours may not tell apart
            brought, held = (set(self.warehouse.definitions(table(each))) for each in (relation, self.job.target))
            if self._has_logic or not brought <= held:
                self.writes.will_change()

    def _pause_at_outcome(self) -> None:
        if self._has_begun and self.writes.are_unaudited and self._version():
            self.materialization.pause(self.outcome())

    def _audit_early(self) -> None:
        """Before a lock that readers wait for. Not if a hook has yet to change the rows, which could repair them."""
        if not any(map(self._changes_rows, self._hooks_ahead)):
            self._pause_at_outcome()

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
                self._postponing.is_users_turn = False
            if self._postponing and f"refresh materialized view {self.dbt.context['this']}" in sql:
                return self._refresh_view(sql, *args, **kwargs)
            return super()._execute(sql, *args, **kwargs)
        if not (self._in_hook or self.has_committed):
            self._begin()
        if self._postponing:
            self._postponing.is_users_turn = True
            self._make_way_for(self._postponing, sql)
        before = self._version()
        response = super()._execute(sql, *args, **kwargs)
        if self._is_in_transaction and self._version() != before:
            self.writes.has_changed()
        return response

    def _make_way_for(self, postponing: Postponing, sql: str) -> None:
        """A user's statement runs on a new table before its swap, if it names that table as `{{ this }}` alone."""
        if postponing.stand_in:
            others = postponing.redirected(sql).replace(postponing.stand_in.render(), "")
            is_named_otherwise = re.search(rf"(?<!\w){re.escape(self.job.target.name)}(?!\w)", others, re.I)
            if postponing.is_rehearsal or is_named_otherwise or others == sql:
                postponing.catch_up()
        elif self._is_after_build and self._is_in_transaction and locks_readers(sql):
            self._audit_early()

    def _refresh_view(self, sql: str, *args: Any, **kwargs: Any) -> Any:
        """A materialized view is locked while it is refreshed. So its query is audited first, and then compared."""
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
        """Inside the transaction, anything else that does is found out afterwards."""
        return self._changes_rows(sql)

    def _changes_rows(self, sql: str) -> bool:
        return writes_to(sql, str(self.job.target.schema), self.job.target.name) and bool(_CHANGES_ROWS.search(sql))

    def _version(self) -> list[Any]:
        return self.warehouse.server.execute(_VERSION.format(literal(self.pending_table)))
