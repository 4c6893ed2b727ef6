"""Where a hook's statement commits by itself, one that changes the model's rows cannot be audited before it is seen."""

from collections.abc import Callable
from functools import partial
from typing import Any

from layergate.dbt.materialization import MethodOverrides
from layergate.dbt.stages.guard import EXEMPT
from layergate.dbt.stages.hooks import outline
from layergate.errors import UserError
from layergate.project.nodes import Relation
from layergate.warehouse.statements import statements

WRITING_HOOK = (
    "A hook may change its rows, which readers would see unaudited. "
    "Remove that `pre_hook` or `post_hook`, and make the change in the model's SELECT."
)
_SENDS = ("execute", "add_query")
_WRITES = ("rename_relation", "truncate_relation", "drop_relation", "drop_schema", "expand_target_column_types")


def has_writing_hook(model: Any, dialect: str) -> bool:
    """As far as its templates show that. A `sql_header` counts as a hook."""
    config, own = model.config, Relation(model.database, model.schema, model.alias)
    templates = [hook.sql for hook in [*config.pre_hook, *config.post_hook]]
    header = outline(config.get("sql_header") or "", model.relation_name, dialect)
    hooks = (outline(sql, model.relation_name, dialect) for sql in templates)
    return header.is_known_to_write(own) or any(hook.is_known_to_be_unsafe(own) for hook in hooks)


def run_hooks(context: dict[str, Any], dialect: str, which: str, run: Callable[[], Any] | None = None) -> Any:
    """Runs hooks, and checks each statement before it is sent, because a macro's SQL is not known any earlier.

    `run` is the call by which a materialization would run them.
    """
    adapter, this = context["adapter"], context["this"]
    state = "The audited rows are published" if which == "post_hooks" else "The table is unchanged"
    refusal = f"{WRITING_HOOK} {EXEMPT} That statement was not run. {state}."

    def send(method: Callable[..., Any], sql: str, *args: Any, **kwargs: Any) -> Any:
        if any(each.may_write(this.schema, this.identifier, this.database) for each in statements(sql, dialect)):
            raise UserError(refusal)
        return method(sql, *args, **kwargs)

    def write(method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        own = {str(each).lower() for each in (this, this.without_identifier())}
        if any(str(each).lower() in own for each in [*args, *kwargs.values()]):
            raise UserError(refusal)
        return method(*args, **kwargs)

    guards = dict.fromkeys(_SENDS, send) | dict.fromkeys(_WRITES, write)
    guarded = {name: partial(guard, getattr(adapter, name)) for name, guard in guards.items()}
    context["adapter"] = MethodOverrides(adapter, **guarded)
    try:
        return run() if run else context["run_hooks"](context[which])
    finally:
        context["adapter"] = adapter
