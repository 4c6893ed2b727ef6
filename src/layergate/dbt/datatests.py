"""Picks the dbt tests that join the gate: those that fail on any one bad row."""

import re
from collections import defaultdict
from pathlib import PurePath
from typing import Any

from dbt.clients.jinja import get_rendered
from dbt.context.providers import generate_runtime_model_context

from layergate.project.nodes import DbtTest

KINDS = ("not_null", "unique", "accepted_values")
DBT_PACKAGES = ("dbt", "dbt_duckdb", "dbt_trino")


def own_macros(manifest: Any) -> set[str]:
    """Names of the macros that come from the project or its packages, without a dispatch prefix."""
    theirs = (macro for macro in manifest.macros.values() if macro.package_name not in DBT_PACKAGES)
    return {re.sub("^(default|duckdb|trino)__", "", macro.name) for macro in theirs}


def joining_tests(manifest: Any, runtime_config: Any) -> dict[str, list[DbtTest]]:
    """By the id of the node that they test."""
    overridden = own_macros(manifest)
    found = defaultdict(list)
    for test in manifest.nodes.values():
        metadata = getattr(test, "test_metadata", None)
        if not metadata or metadata.name not in KINDS or metadata.namespace not in (None, "dbt"):
            continue
        if (
            f"test_{metadata.name}" in overridden
            or not _is_strict(test.config)
            or test.config.meta.get("gate") is False
        ):
            continue
        arguments = {name: value for name, value in metadata.kwargs.items() if name != "model"}
        if "{{" in str(arguments):
            arguments = _rendered(arguments, generate_runtime_model_context(test, runtime_config, manifest))
        column, values = arguments.get("column_name"), arguments.get("values") or ()
        tested = test.attached_node or next(iter(test.depends_on.nodes), None)
        if tested and isinstance(column, str) and isinstance(values, list | tuple):
            path, quote = PurePath(test.original_file_path).as_posix(), bool(arguments.get("quote", True))
            found[tested].append(DbtTest(test.unique_id, test.name, metadata.name, column, tuple(values), quote, path))
    return found


def _is_strict(config: Any) -> bool:
    threshold = (config.fail_calc.lower().replace(" ", ""), config.error_if.replace(" ", ""))
    return (
        str(config.severity).lower() == "error"
        and not config.where
        and threshold in {("count(*)", "!=0"), ("count(*)", ">0")}
    )


def _rendered(value: Any, context: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {name: _rendered(member, context) for name, member in value.items()}
    if isinstance(value, list):
        return [_rendered(member, context) for member in value]
    if not isinstance(value, str) or "{{" not in value:
        return value
    whole = value.strip()
    if whole.startswith("{{") and whole.endswith("}}") and whole.count("{{") == 1:  # it may stand for a list
        captured: list[Any] = []
        get_rendered(f"{{% do capture({whole[2:-2].strip('-')}) %}}", context | {"capture": captured.append})
        return captured[0]
    return get_rendered(value, context)
