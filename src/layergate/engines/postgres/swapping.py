"""Keeps the views on a table standing while dbt swaps that table for a new one.

A view follows its table through a rename, so dbt's drop of the old table would take the view with it. It would then be
missing until its own build, or for good if that is blocked. So the swap also points the view at the new table.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from layergate.dbt.data_tests import is_builtin_package
from layergate.dbt.materialization import MethodOverrides
from layergate.dbt.stages.guard import unguarded
from layergate.engines.postgres.connection import Connection
from layergate.warehouse.base import QueryError
from layergate.warehouse.sql import literal
from layergate.warehouse.statements import is_named, statements

FIRST_WAIT_MS = 100
LONGEST_WAIT_MS = 800
"""New readers queue behind us for as long as we wait for an earlier one."""
_DEPENDENTS = """
with recursive readers (oid, depth) as (
    select {table}::regclass::oid, 0
    union
    select ev_class, depth + 1 from readers
    join pg_depend on refobjid = readers.oid and refclassid = 'pg_class'::regclass and classid = 'pg_rewrite'::regclass
    join pg_rewrite on pg_rewrite.oid = objid and ev_class <> readers.oid and rulename = '_RETURN'
)
select pg_class.oid, format('%I.%I', nspname, relname), nspname, relname, relkind, min(depth),
    relowner::regrole::text, pg_has_role(relowner, 'usage'), array_to_string(reloptions, ', ')
from readers join pg_class using (oid) join pg_namespace on pg_namespace.oid = relnamespace
where relpersistence <> 't'
group by pg_class.oid, nspname order by 6 desc, 1
"""
_IS_VACUUMED = """
select 1 from pg_locks where relation = {} and mode = 'ShareUpdateExclusiveLock' and pid <> pg_backend_pid()
    and database = (select oid from pg_database where datname = current_database())
"""


@dataclass(frozen=True)
class _Relation:
    """The table, at depth 0, or a view that reads it."""

    oid: int
    sql: str
    schema: str
    name: str
    kind: str
    depth: int
    owner: str
    is_ours: bool
    options: str | None


class Swapper:
    """Replaces a few methods of one node's adapter, so that dependent views survive a swap of its table."""

    def __init__(self, adapter: Any, context: dict[str, Any]) -> None:
        self._adapter, self._context, self._this = adapter, context, context["this"]
        self._readers: list[_Relation] = []
        self._definitions: list[str] = []
        self._has_begun = False
        self._old_seed: Any = None
        self._dropped: Any = None
        """The name under which dbt believes that it has kept the old table."""
        self._replacement: tuple[str, Any, Any] | None = None

    def install(self) -> None:
        self._context["get_replace_sql"] = self._replace_sql
        ours = {name: getattr(self, name) for name in ("rename_relation", "drop_relation", "execute")}
        self._context["adapter"] = MethodOverrides(self._context["adapter"], **ours)

    def rename_relation(self, from_relation: Any, to_relation: Any) -> Any:
        """Where dbt has no transaction open, as under `autocommit`, the swap gets one of its own."""
        if is_same(from_relation, self._this):
            self._has_begun = self._server.is_idle
            self._server.begin()
            if self._drop_if_unused(from_relation):
                self._dropped = to_relation
                return ""
            self._lock_and_read_views()
        self._adapter.rename_relation(from_relation, to_relation)
        if is_same(to_relation, self._this):
            self._repoint_views()
        return ""

    def execute(self, sql: str, *args: Any, **kwargs: Any) -> Any:
        context, sent = self._context, statements(sql, "postgres")
        narrowed = [each.altered for each in sent if each.drops_a_column]
        drops_a_column = any(each and is_named(each, self._this.schema, self._this.identifier) for each in narrowed)
        if drops_a_column and not self._readers and self._exists:
            self._read_views()  # those that read the column go with it
        response = self._adapter.execute(sql, *args, **kwargs)
        if drops_a_column:
            self._correct_relation_cache()
        if self._replacement and self._replacement[0] in sql:
            (_, old, target), self._replacement = self._replacement, None
            context["adapter"].rename_relation(old, context["make_backup_relation"](target, old.type))
            context["adapter"].rename_relation(context["make_intermediate_relation"](target), target)
        if self._old_seed and any(each.starts_with("create") for each in sent) and self._exists:
            old, self._old_seed = self._old_seed, None
            self._repoint_views()
            self.drop_relation(old)
        return response

    def _replace_sql(self, existing_relation: Any, target_relation: Any, sql: str) -> str:
        """dbt would drop a materialized view and make it again. This builds it aside, and `execute` swaps it in."""
        creating = self._context["get_create_intermediate_sql"](target_relation, sql).strip()
        self._replacement = (creating, existing_relation, target_relation)
        return creating

    @property
    def _server(self) -> Connection:
        return Connection(unguarded(self._adapter.connections.get_thread_connection().handle))

    @property
    def _exists(self) -> bool:
        return self._server.execute(f"select to_regclass({literal(self._this.render())}) is not null")[0][0]

    def drop_relation(self, relation: Any) -> Any:
        """A seed's full refresh drops its table and makes it again. The old one is kept until then, for its views."""
        if is_same(relation, self._this) and self._context["model"]["resource_type"] == "seed":
            self._old_seed = self._context["make_backup_relation"](relation, relation.type)
            self._adapter.drop_relation(self._old_seed)
            return self.rename_relation(relation, self._old_seed)
        if self._dropped and is_same(relation, self._dropped):
            self._dropped = None
            return ""
        self._adapter.drop_relation(relation)
        self._correct_relation_cache()
        return ""

    def _repoint_views(self) -> None:
        while self._definitions:
            # If a column that the view reads is gone or has a new type, the view is dropped, as in plain dbt.
            with suppress(QueryError):
                self._server.execute(self._definitions.pop())
        if self._has_begun:
            self._server.end("commit")

    def _correct_relation_cache(self) -> None:
        """Corrects dbt's cache, which assumes that views go with a dropped table and survive a dropped column."""
        if not self._readers:
            return
        oids = ", ".join(str(reader.oid) for reader in self._readers)
        standing, cache = self._server.execute(f"select oid from pg_class where oid in ({oids})"), self._adapter.cache
        for reader in self._readers:
            kind = "view" if reader.kind == "v" else "materialized_view"
            view = self._this.incorporate(path={"schema": reader.schema, "identifier": reader.name}, type=kind)
            if (view.database, view.schema) in cache:
                (cache.add if (reader.oid,) in standing else cache.drop)(view)

    def _read_views(self) -> _Relation:
        """Finds the views that depend on the table, and returns the table's own catalog entry."""
        found = self._server.execute(_DEPENDENTS.format(table=literal(self._this.render())))
        *self._readers, table = (_Relation(*row) for row in found)
        return table

    def _drop_if_unused(self, relation: Any) -> bool:
        """Nothing depends on most tables, and nobody is reading them. Then one statement does, and needs no backup."""
        config, server = self._context["model"]["config"], self._server
        has_hooks = any(config.get(key) for key in ("pre-hook", "post-hook"))
        if has_hooks or not relation.is_table or config["materialized"] != "table" or not self._is_dbts_table:
            return False
        server.settings["lock_timeout"] = str(FIRST_WAIT_MS)
        try:
            server.execute(f"drop table {relation.render()} restrict")
        except QueryError:
            return False
        self._adapter.cache_dropped(relation)
        return True

    @property
    def _is_dbts_table(self) -> bool:
        """Whether every macro that is running comes with dbt. Another could read the backup."""
        callers = (name.split(".")[1] for name in self._context["context_macro_stack"].call_stack)
        return all(map(is_builtin_package, callers))

    def _lock_and_read_views(self) -> None:
        """Takes all its locks or none, and waits only briefly, so that readers neither deadlock with it nor queue."""
        server, table = self._server, self._read_views()
        views = [view for view in self._readers if view.depth == 1 and view.kind == "v" and view.is_ours]
        # This changes nothing. Unlike `lock table` it locks a view alone, and not the other tables that it reads.
        locking = "; ".join(f"alter table {each.sql} owner to {each.owner}" for each in [*views, table])
        [(limit,)] = server.execute("select setting::int from pg_settings where name = 'lock_timeout'")
        for wait, is_last in lock_waits(len(views) + 1, limit):
            try:
                server.execute(f"set local lock_timeout = {wait}; {locking}; set local lock_timeout = {limit}")
                break
            except QueryError as error:
                if is_last or not str(error).startswith(("Lock", "Transaction")):
                    raise
                if table.kind == "r" and server.execute(_IS_VACUUMED.format(table.oid)):
                    # Autovacuum yields only to a wait of `deadlock_timeout`. No reader queues behind this one.
                    server.execute(f"lock table only {table.sql} in share update exclusive mode")
                time.sleep(wait * (len(views) + 1) / 1000)
        for view in views:
            [(query,)] = server.execute(f"select pg_get_viewdef({view.oid})")
            options = f"with ({view.options})" if view.options else ""
            self._definitions.append(f"create or replace view {view.sql} {options} as {query}")


def lock_waits(locks: int, limit: int) -> Iterator[tuple[int, bool]]:
    """For each attempt, the milliseconds to wait for each lock, and whether the user's `limit` is then used up."""
    wait, waited = FIRST_WAIT_MS, 0
    while True:
        waited += wait
        yield max(wait // locks, 1), 0 < limit <= waited
        wait = min(2 * wait, LONGEST_WAIT_MS)


def is_same(relation: Any, other: Any) -> bool:
    return hasattr(relation, "identifier") and relation.render().lower() == other.render().lower()
