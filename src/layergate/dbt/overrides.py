"""Finds where a project's macros, or its packages', take the place of dbt's own."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import Any

from dbt.adapters.factory import get_adapter_package_names, get_adapter_type_names

from layergate.project.nodes import Node

_WRITE_NO_VALUE = {"generate_schema_name", "generate_alias_name", "generate_database_name", "should_full_refresh"}
"""dbt's macros that only give a name or an answer, whoever defines them."""


@dataclass(frozen=True)
class OwnMacros:
    names: Set[str]
    """Without a dispatch prefix."""
    materializations: Set[str]
    """The materializations that are dbt's own, and that call none of these macros."""


def own_macros(manifest: Any) -> OwnMacros:
    builtin, adapters = get_adapter_package_names(None), ["default", *get_adapter_type_names(None)]
    names: set[str] = set()
    calls: dict[str, set[str]] = defaultdict(set)
    for macro in manifest.macros.values():
        name = _plain(macro.name, adapters)
        if macro.package_name in builtin:
            calls[name] |= {_plain(callee.rpartition(".")[2], adapters) for callee in macro.depends_on.macros}
        else:
            names.add(name)
    # The materialization looks its strategy up by name, which dbt's record of calls does not show.
    calls["materialization_incremental"] |= {name for name in calls if name.startswith("get_incremental_")}
    kinds = [name for name in calls if name.startswith("materialization_")]
    untouched = (kind for kind in kinds if names.isdisjoint(_reached(kind, calls) - _WRITE_NO_VALUE))
    return OwnMacros(names, {kind.removeprefix("materialization_") for kind in untouched})


def with_custom_materialization(manifest: Any, runtime_config: Any, nodes: Sequence[Node]) -> list[Node]:
    adapter, builtin = runtime_config.credentials.type, get_adapter_package_names(None)
    find = partial(manifest.find_materialization_macro_by_name, runtime_config.project_name)
    macros = {kind: find(kind, adapter) for kind in {node.materialized for node in nodes}}
    return [node for node in nodes if (macro := macros[node.materialized]) and macro.package_name not in builtin]


def _plain(name: str, adapters: Iterable[str]) -> str:
    """A macro's name, without the adapter that it is for."""
    for adapter in adapters:
        name = name.removeprefix(f"{adapter}__")
        if name.startswith("materialization_"):
            name = name.removesuffix(f"_{adapter}")
    return name


def _reached(name: str, calls: dict[str, set[str]]) -> set[str]:
    """A macro and all that it calls."""
    found = [name]
    for caller in found:  # grows as it is walked
        found += calls.get(caller, set()).difference(found)
    return set(found)
