"""A hook's statement commits by itself, so one that changes the model's rows cannot be audited before it is seen."""

from collections.abc import Callable
from typing import Any

from layergate.dbt.stages.hooks import writes_to
from layergate.dbt.stages.materialization import MethodOverrides
from layergate.errors import UserError

WRITING_HOOK = (
    "A hook changes its rows, which readers would see unaudited. "
    "Remove that `pre_hook` or `post_hook`, and make the change in the model's SELECT."
)


def run_hooks(context: dict[str, Any], which: str) -> None:
    """Runs hooks, and checks each statement before it is sent, because a macro's SQL is not known any earlier."""
    adapter, this = context["adapter"], context["this"]

    def guarded(send: Callable[..., Any]) -> Callable[..., Any]:
        def call(sql: str, *args: Any, **kwargs: Any) -> Any:
            if writes_to(sql, this.schema, this.identifier):
                state = "The audited rows are published" if which == "post_hooks" else "The table is unchanged"
                raise UserError(f"{WRITING_HOOK} That statement was not run. {state}.")
            return send(sql, *args, **kwargs)

        return call

    context["adapter"] = MethodOverrides(adapter, execute=guarded(adapter.execute))
    try:
        context["run_hooks"](context[which])
    finally:
        context["adapter"] = adapter
