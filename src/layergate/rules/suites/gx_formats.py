"""Rewrites a suite that GX saved, in its format of 0.x or of 1.x, as the suite that we would read."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from layergate.project.yaml_file import Document, Key
from layergate.rules.catalogue import DIMENSIONS
from layergate.rules.registry import expectation_class, expectation_types

_SUITE_KEYS = {
    "expectation_suite_name": "name",
    "evaluation_parameters": "suite_parameters",
    "data_asset_name": None,
    "data_asset_type": None,
    "ge_cloud_id": None,
}
_RULE_KEYS = {"expectation_type": "type", "expectation_context": None, "ge_cloud_id": None, "success_on_last_run": None}
"""By the name that 0.x gave each key, its name now, or None for one that decides nothing."""
_RENAMED_TYPES = {
    "expect_column_pair_values_A_to_be_greater_than_B": "expect_column_pair_values_a_to_be_greater_than_b",
    "expect_multicolumn_values_to_be_unique": "expect_select_column_values_to_be_unique_within_record",
}
_IGNORED_ARGUMENTS = (
    "allow_cross_type_comparisons",
    "auto",
    "include_config",
    "meta",
    "mostly",
    "output_strftime_format",
    "profiler_config",
)
"""0.x let rules have these. Where 1.x does not, they change no verdict: a value is read for its column's type."""
AS_DATES = "parse_strings_as_datetimes"


def in_current_format(document: Document) -> Document:
    """Each value keeps its line."""
    if not isinstance(document.data, dict):
        return document
    meta = document.data.get("meta")
    is_from_gx = "expectation_suite_name" in document.data or (
        isinstance(meta, dict) and "great_expectations_version" in meta
    )
    data, written = _renamed(document.data, _SUITE_KEYS), _renamed(document.written, _SUITE_KEYS)
    if isinstance(data.get("expectations"), list):
        pairs = [_rule(*pair, is_from_gx) for pair in zip(data["expectations"], written["expectations"], strict=True)]
        data["expectations"], written["expectations"] = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    lines = {_path(keys): line for keys, line in document.lines.items()} | dict(document.lines)
    return replace(document, data=data, written=written, lines=lines)


def _renamed(mapping: Mapping[str, Any], names: Mapping[str, str | None]) -> dict[str, Any]:
    """An old key beside its new one stays, and is reported as unknown."""
    new = {key: key if names.get(key) in mapping else names.get(key, key) for key in mapping}
    return {name: mapping[key] for key, name in new.items() if name is not None}


def _path(keys: tuple[Key, ...]) -> tuple[Key, ...]:
    return (*keys[:2], "type") if keys[2:] == ("expectation_type",) else keys


def _rule(data: Any, written: Any, is_from_gx: bool) -> tuple[Any, Any]:
    if not isinstance(data, dict):
        return data, written
    is_old, data = "expectation_type" in data, _renamed(data, _RULE_KEYS)
    if is_from_gx and isinstance(data.get("meta"), dict):
        data["meta"] = _without_labels(data["meta"])
    if is_old and isinstance(data.get("type"), str):
        data["type"] = _RENAMED_TYPES.get(data["type"], data["type"])
        if isinstance(data.get("kwargs"), dict) and data["type"] in expectation_types():
            data["kwargs"] = _arguments(data["kwargs"], expectation_class(data["type"]).__fields__)
            written = written | {"kwargs": {name: written["kwargs"][name] for name in data["kwargs"]}}
    return data, written


def _without_labels(meta: Mapping[str, Any]) -> dict[str, Any]:
    """Teams label GX rules with a severity or dimension of their own, which GX does not act on."""
    return {
        key: value
        for key, value in meta.items()
        if key.lower() != "severity" and (key.lower() != "dimension" or (key.islower() and value in DIMENSIONS))
    }


def _arguments(given: Mapping[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """0.x also wrote the arguments that were switched off, as null or false."""

    def counts(name: str, value: Any) -> bool:
        if name in fields and name != "meta":
            return value is not None or fields[name].required
        return name not in _IGNORED_ARGUMENTS and value is not None and value is not False

    return {name: value for name, value in given.items() if counts(name, value)}
