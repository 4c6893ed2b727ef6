"""The route on DuckDB: watches one run of dbt's own materialization and audits inside its transaction.

It replaces four names in that node's Jinja context. No macro is overridden, and no other node is affected.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from layergate.dbt.datatests import DBT_PACKAGES
from layergate.dbt.external import read_back
from layergate.dbt.route import Route, WatchedAdapter
from layergate.engine.duck import DuckDB
from layergate.engine.sql import table
from layergate.errors import UserError
from layergate.gate.audit import Audit
from layergate.project.nodes import Relation

CANDIDATE = "__dbt_tmp"
_WRITES = ("add_query", "rename_relation", "truncate_relation")


class Interception(Route):
    def __init__(self, adapter: Any, warehouse: DuckDB, audit: Audit) -> None:
        self._load = audit.job.load
        self._adapter = adapter
        self._warehouse = warehouse
        self._audit = audit
        self._is_python = audit.job.node.language == "python"
        self._target = audit.job.target
        self._in_hook = False
        self._candidate: tuple[str, Relation] | None = None
        self._was_redirected = False

    def install(self, context: dict[str, Any], macro: Any) -> Any:
        """Of a materialization that is not dbt's own we assume nothing: its whole target is audited at the commit."""
        if not self._adapter.catalog_supports_transactions(context["this"]):
            raise UserError("This model has rules, but its catalog has no transactions to hold rows back in.")
        self._context, self._is_builtin = context, macro.package_name in DBT_PACKAGES
        self._is_armed = not self._is_builtin
        self._dbt = {name: context[name] for name in ("adapter", "create_table_as", "submit_python_job", "run_hooks")}
        writes = {name: self._watched(name) for name in _WRITES}
        context["adapter"] = WatchedAdapter(self._dbt["adapter"], execute=self._execute, commit=self._commit, **writes)
        context["run_hooks"] = self._run_hooks
        if self._is_builtin:
            context["create_table_as"] = self._create_table_as
            context["submit_python_job"] = self._submit_python_job
        if context["config"].get("sql_header"):
            self._audit.target_will_change()
        if self._load:
            context["layergate_replaced"] = self._replaced
            context["config"] = WatchedAdapter(context["config"], get=partial(_without_header, context["config"]))
        self._drop_leftovers()
        return macro

    def abandon(self) -> None:
        self._adapter.connections.rollback_if_open()
        self._drop_leftovers()

    def _drop_leftovers(self) -> None:
        """A Python model commits its candidate by itself, so a rollback or a kill leaves it behind."""
        if self._is_python:
            for relation in self._warehouse.tables_like(self._target, rf"{CANDIDATE}\d*"):
                if relation.schema in (self._target.schema, "main"):
                    self._warehouse.drop(relation)

    def _execute(self, sql: str, *args: Any, **kwargs: Any) -> Any:
        is_candidate = self._candidate is not None and self._candidate[0] in sql
        if not is_candidate:
            self._may_write(sql)
        if self._connection.transaction_open and self._warehouse.commits(sql):
            raise UserError(
                f"A hook or macro of {self._audit.job.node.name} ends the transaction by itself, which would publish "
                "rows before they are audited. Remove its BEGIN and COMMIT, or give the hook `transaction: false`."
            )
        response = self._dbt["adapter"].execute(sql, *args, **kwargs)
        if is_candidate:
            self._audit_candidate()
        return response

    def _commit(self) -> Any:
        if self._is_armed and self._warehouse.exists(self._target):
            self._audit.target()
            self._audit.record_load()
            self.has_committed = True
        return self._dbt["adapter"].commit()

    def _watched(self, method: str) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            self._may_write(" ".join(map(str, [*args, *kwargs.values()])))
            return getattr(self._dbt["adapter"], method)(*args, **kwargs)

        return call

    def _may_write(self, statement: str) -> None:
        if (self._in_hook or not self._is_builtin) and self._target.name.lower() in statement.lower():
            self._audit.target_will_change()

    @property
    def _connection(self) -> Any:
        return self._adapter.connections.get_thread_connection()

    def _begin(self) -> None:
        """dbt opens no transaction for a seed's `drop`, nor at all under `disable_transactions`."""
        if not self._connection.transaction_open:
            self._adapter.connections.begin()

    def _run_hooks(self, hooks: Any, inside_transaction: bool = True) -> Any:
        opens = inside_transaction and not self._is_armed
        has_hooks = any(hook.get("transaction") for hook in hooks)
        if inside_transaction and (not self._is_python or has_hooks):  # a Python model writes on a cursor of its own
            self._begin()
        self._in_hook = True
        try:
            output = self._dbt["run_hooks"](hooks, inside_transaction=inside_transaction)
        finally:
            self._in_hook = False
        if opens:
            self._is_armed = True
            if not self._is_python:  # again, in case a hook committed
                self._begin()
        return output

    def _create_table_as(self, temporary: bool, relation: Any, *args: Any, **kwargs: Any) -> str:
        if self._in_hook or not self._is_armed:
            return self._dbt["create_table_as"](temporary, relation, *args, **kwargs)
        if not self._is_python:
            self._begin()
        elif relation.identifier == self._target.name:  # it would be visible at once
            relation = relation.incorporate(path={"identifier": relation.identifier + CANDIDATE})
            self._was_redirected = True
        if self._load:  # only now, since the SELECT can need what a pre-hook or the header sets up
            if header := self._load.outlook.model.template.header:
                self._execute(header)
            args = (self._audit.select(), *args[1:])
        sql = self._dbt["create_table_as"](temporary, relation, *args, **kwargs)
        database, schema = (None, None) if temporary else (relation.database, relation.schema)
        self._candidate = (sql.strip(), Relation(database, schema, relation.identifier))
        return sql

    def _replaced(self) -> str:
        """The condition for a published row of a loaded model to make way."""
        assert self._load
        replaced = self._load.replaced()
        keys = ", ".join(replaced.keys)
        return f"({keys}) in (select {keys} from {replaced.keys_from})" if keys else replaced.condition

    def _submit_python_job(self, *args: Any, **kwargs: Any) -> Any:
        response = self._dbt["submit_python_job"](*args, **kwargs)
        if self._candidate:
            self._begin()
            self._audit_candidate()
            if self._was_redirected:
                self._warehouse.move(replace(self._target, name=self._target.name + CANDIDATE), self._target)
        return response

    def _audit_candidate(self) -> None:
        assert self._candidate
        relation, self._candidate = self._candidate[1], None
        self.has_committed = False
        replaces = relation in (self._target, replace(self._target, name=self._target.name + CANDIDATE))
        snapshot = self._audit.job.snapshot  # whose own candidate has two rows for each change
        self._audit.candidate(self._warehouse.keep(snapshot.select) if snapshot else table(relation), replaces=replaces)
        self._audit.batch_will_be_written()
        if self._load and self._audit.batch:
            self._load.check_columns(self._audit.batch.columns)
        if self._audit.job.node.materialized == "external":
            with read_back(self._context, self._warehouse, table(relation)) as stored:
                if stored:
                    self._audit.as_stored(stored)


def _without_header(config: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    """A loaded model's `sql_header` has run by the time that dbt would put it in front of the SELECT."""
    return None if name == "sql_header" else config.get(name, *args, **kwargs)
