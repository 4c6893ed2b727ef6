"""A hook's statement commits by itself, so one that changes the model's rows cannot be audited before it is seen."""

from collections.abc import Callable
from functools import partial
from typing import Any

from layergate.dbt.stages.guard import EXEMPT
from layergate.dbt.stages.materialization import MethodOverrides
from layergate.errors import UserError
from layergate.warehouse.statements import statements

WRITING_HOOK = (
    "A hook may change its rows, which readers would see unaudited. "
    "Remove that `pre_hook` or `post_hook`, and make the change in the model's SELECT."
)
_SENDS = ("execute", "add_query")
_WRITES = ("rename_relation", "truncate_relation", "drop_relation", "drop_schema", "expand_target_column_types")


def run_hooks(context: dict[str, Any], which: str) -> None:
    """Runs hooks, and checks each statement before it is sent, because a macro's SQL is not known any earlier."""
    adapter, this = context["adapter"], context["this"]
    state = "The audited rows are published" if which == "post_hooks" else "The table is unchanged"
    refusal = f"{WRITING_HOOK} {EXEMPT} That statement was not run. {state}."

    def send(method: Callable[..., Any], sql: str, *args: Any, **kwargs: Any) -> Any:
        if any(each.may_write(this.schema, this.identifier, this.database) for each in statements(sql, "trino")):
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
        context["run_hooks"](context[which])
    finally:
        context["adapter"] = adapter
