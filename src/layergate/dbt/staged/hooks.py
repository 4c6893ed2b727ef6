"""A hook's statement commits by itself, so one that changes the model's rows cannot be audited before it is seen."""

import re
from collections.abc import Callable
from typing import Any

from layergate.dbt.route import WatchedAdapter
from layergate.errors import UserError

WRITING_HOOK = (
    "A hook changes its rows, which readers would see unaudited. "
    "Remove that `pre_hook` or `post_hook`, and make the change in the model's SELECT."
)
_WRITE = (
    r"\b(insert into|update|delete from|merge into|truncate table|drop table|alter table|create (or replace )?table)"
    r"( if( not)? exists)? "
)
_KEEPS_ROWS = (
    r" (execute (optimize|expire_snapshots|remove_orphan_files|drop_extended_stats)|set (properties|authorization))"
)


def writes_to(sql: str, schema: str, name: str) -> bool:
    plain = re.sub(r"/\*.*?\*/|--[^\n]*", " ", re.sub(r"\{\{-?\s*this\s*-?\}\}", lambda _: name, sql), flags=re.S)
    words = re.sub(r"\s*\.\s*", ".", " ".join(plain.replace('"', "").lower().split()))
    target = rf"(([^ .]+\.)?{re.escape(schema.lower())}\.)?{re.escape(name.lower())}(?![\w.])"
    return bool(re.search(f"{_WRITE}{target}(?!{_KEEPS_ROWS})", words))


def run_hooks(context: dict[str, Any], which: str) -> None:
    """A macro's SQL is known only now, so each statement is looked at before it is sent."""
    adapter, this = context["adapter"], context["this"]

    def guarded(send: Callable[..., Any]) -> Callable[..., Any]:
        def call(sql: str, *args: Any, **kwargs: Any) -> Any:
            if writes_to(sql, this.schema, this.identifier):
                state = "The audited rows are published" if which == "post_hooks" else "The table is unchanged"
                raise UserError(f"{WRITING_HOOK} That statement was not run. {state}.")
            return send(sql, *args, **kwargs)

        return call

    context["adapter"] = WatchedAdapter(adapter, execute=guarded(adapter.execute))
    try:
        context["run_hooks"](context[which])
    finally:
        context["adapter"] = adapter
