"""Renders a loaded model's Jinja ahead of its build, for what its hooks would send and whether it reads the clock."""

import copy
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from dbt.adapters.factory import get_adapter
from dbt.compilation import Compiler
from dbt.context.base import get_context_modules
from dbt.context.providers import generate_runtime_model_context
from dbt_common.clients.agate_helper import as_matrix
from jinja2 import StrictUndefined
from sqlglot import exp

from layergate.dbt.connection import warehouse_of
from layergate.dbt.templates import inlined, jinja_of, outline_of, template_of
from layergate.partitions.sql.fingerprint import normalised
from layergate.partitions.sql.template import SentHook, Template
from layergate.warehouse.statements import called_names, statements

_RUN_VALUES = ("run_started_at", "invocation_id", "modules")
_ONLY_READ = (
    *("dispatch", "quote", "quote_as_configured", "type", "config", "Relation", "Column", "get_relation"),
    *("get_columns_in_relation", "get_missing_columns", "check_schema_exists", "list_schemas"),
)


def template_to_plan(model: Any, config: Any, manifest: Any) -> Template:
    """A compiled model's template, with all that the planner needs to know about its Jinja."""
    template = template_of(model)
    hooks = [(hook.sql, True) for hook in model.config.pre_hook] + [(h.sql, False) for h in model.config.post_hook]
    sent = [_rehearsed(sql, model, config, manifest, is_before=is_before) for sql, is_before in hooks]
    is_volatile = any(_varies(node, config, manifest, template.dialect.name) for node in inlined(model, manifest))
    return replace(template, hooks=sent, is_volatile=is_volatile)


def _rehearsed(hook: str, model: Any, config: Any, manifest: Any, *, is_before: bool) -> SentHook:
    adapter, context = get_adapter(config), generate_runtime_model_context(model, config, manifest)
    rehearsal, results = _Rehearsal(context["adapter"], lambda sql: _is_plain_query(adapter, sql)), {}

    def store_result(name: str, response: Any, agate_table: Any = None) -> str:
        rows = agate_table if isinstance(agate_table, StrictUndefined | None) else as_matrix(agate_table)
        results[name] = {"response": response, "table": agate_table, "data": rows}
        return ""

    context.update(adapter=rehearsal, store_result=store_result, load_result=results.get, log=_ignore, print=_ignore)
    try:
        rendered = context["render"](hook)
    except Exception:  # it needs what the build has yet to do, or it has a mistake that the build will report
        return SentHook(None, is_before)
    finally:
        if (connection := adapter.connections.get_if_exists()) and connection.transaction_open:
            adapter.connections.commit()  # a query, or dbt's own look at a table's columns, has opened one
    return SentHook("\n;\n".join([*rehearsal.held_back, rendered]), is_before, rehearsal.asked)


def _is_plain_query(adapter: Any, sql: str) -> bool:
    warehouse = warehouse_of(adapter)
    dialect = warehouse.dialect.name
    if not all(isinstance(each.tree, exp.Query) and each.written == [] for each in statements(sql, dialect)):
        return False
    names = called_names(sql, dialect)
    return not (names & {"nextval", "setval"} or (names and warehouse.functions(names)))


def _ignore(*args: Any, **kwargs: Any) -> str:
    return ""


class _Rehearsal:
    """An adapter that answers plain queries, and only notes any other statement."""

    def __init__(self, adapter: Any, is_plain_query: Callable[[str], bool]) -> None:
        self._adapter, self._is_plain_query = adapter, is_plain_query
        self.held_back: list[str] = []
        self.asked: list[str] = []
        self.commit = _ignore

    def execute(self, sql: str, auto_begin: bool = False, fetch: bool = False, limit: int | None = None) -> Any:
        if self._is_plain_query(sql):
            self.asked.append(sql)
            # After an error, dbt rolls back only a transaction that it has begun itself.
            return self._adapter.execute(sql, auto_begin=True, fetch=fetch, limit=limit)
        self.held_back.append(sql)
        return StrictUndefined(), StrictUndefined()  # so a macro that uses the result fails

    def __getattr__(self, name: str) -> Any:
        if name not in _ONLY_READ:
            raise RuntimeError(f"adapter.{name} may write")  # Jinja would take an AttributeError for undefined
        return getattr(self._adapter, name)


def _varies(node: Any, config: Any, manifest: Any, dialect: str) -> bool:
    """Whether a model's SQL, apart from its comments, comes out otherwise in another run."""
    if not any(name in jinja for jinja in jinja_of(node, manifest) for name in _RUN_VALUES):
        return False

    def rendered(ago: timedelta) -> str:
        other = Compiler(config)._compile_code(copy.deepcopy(node), manifest, _run_at(datetime.now(UTC) - ago))
        return normalised(outline_of(other), dialect)

    return rendered(timedelta()) != rendered(timedelta(days=400, hours=1, minutes=1, seconds=1))


def _run_at(moment: datetime) -> dict[str, Any]:
    """The names in Jinja's context of a run that starts at another moment."""

    class Date(date):
        @classmethod
        def today(cls) -> Any:
            return moment.date()

    class Datetime(datetime):
        @classmethod
        def now(cls, tz: tzinfo | None = None) -> Any:
            return moment.astimezone(tz) if tz else moment.replace(tzinfo=None)

        today = utcnow = now

    modules = get_context_modules()
    modules["datetime"] |= {"date": Date, "datetime": Datetime}
    return {"run_started_at": moment, "invocation_id": str(uuid5(NAMESPACE_OID, str(moment))), "modules": modules}
