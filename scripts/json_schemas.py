"""Writes .schemas/, by which editors complete and check suites and layergate.yml."""

import json
from pathlib import Path
from typing import Any

from layergate.project.config import Config
from layergate.rules.catalogue import CATALOGUE
from layergate.rules.registry import expectation_class
from layergate.rules.suites.suite_file import SEVERITIES, RuleEntry, RuleMeta, SuiteEntry, SuiteMeta

FOLDER = Path(__file__).parents[1] / ".schemas"
DRAFT = {"$schema": "http://json-schema.org/draft-07/schema#"}
_RARE = (
    "id",
    "meta",
    "notes",
    "library_metadata",
    "rendered_content",
    "windows",
    "batch_id",
    "catch_exceptions",
    "result_format",
)
_FILLED_IN = {"type": "string", "pattern": r"\{\{"}


def _loosened(schema: Any) -> Any:
    """What pydantic derives is stricter than the loader, which also takes `2h`, a bare `off` and one for a list."""
    if not isinstance(schema, dict):
        return [_loosened(member) for member in schema] if isinstance(schema, list) else schema
    schema = {key: _loosened(value) for key, value in schema.items() if key != "title" or isinstance(value, dict)}
    if schema.get("format") == "duration":
        return {"type": "string", "description": "A length of time, such as 90m, 26h or 2d."}
    if isinstance(schema.get("default"), str) and schema["default"].startswith("P"):
        del schema["default"]
    if "off" in schema.get("enum", ()):
        return {"enum": [*schema["enum"], False]}
    if schema.get("type") == "array":
        return {"anyOf": [schema, schema["items"]]}
    return {"anyOf": [schema, _FILLED_IN]} if schema.get("type") in ("integer", "boolean") else schema


def config() -> dict[str, Any]:
    schema = _loosened(Config.model_json_schema())
    for section in ("review", "releases", "monitor", "incidents"):
        schema["properties"][section].pop("default", None)
    schema["properties"] = {key: {"anyOf": [own, {"type": "null"}]} for key, own in schema["properties"].items()}
    return DRAFT | schema | {"title": "layergate.yml", "type": ["object", "null"]}


def _arguments(kind: str) -> dict[str, Any]:
    fields = expectation_class(kind).__fields__
    named = {name: {} for name in fields} | {name: {"doNotSuggest": True} for name in _RARE if name in fields}
    if "mostly" in fields:
        named["mostly"] = {"description": "The share of rows that must pass, from 0 to 1."}
    required = [name for name, field in fields.items() if field.required]
    kwargs = {"properties": named, "required": required, "additionalProperties": False}
    return {"properties": {"kwargs": kwargs}, "required": ["kwargs"] if required else []}


def suite() -> dict[str, Any]:
    """A type that is not listed is let through, as it may be the project's own."""
    kinds = sorted(CATALOGUE)
    own = {
        "type": {"anyOf": [{"enum": kinds}, {"type": "string"}]},
        "kwargs": {"type": ["object", "null"]},
        "severity": {"enum": list(SEVERITIES), "default": "critical"},
        "meta": RuleMeta.model_json_schema(),
    }
    rule = {
        "type": "object",
        "properties": {name: own.get(name, {}) for name in RuleEntry.model_fields},
        "required": ["type"],
        "additionalProperties": False,
        "allOf": [
            {"if": {"properties": {"type": {"const": k}}, "required": ["type"]}, "then": _arguments(k)} for k in kinds
        ],
    }
    top = {"expectations": {"type": ["array", "null"], "items": rule}, "meta": SuiteMeta.model_json_schema()}
    return DRAFT | {
        "title": "A layergate suite",
        "type": ["object", "null"],
        "properties": {name: top.get(name, {}) for name in SuiteEntry.model_fields},
        "required": ["expectations"],
        "additionalProperties": False,
    }


def files() -> dict[Path, str]:
    return {
        FOLDER / f"{name}.json": json.dumps(schema, separators=(",", ":")) + "\n"
        for name, schema in (("layergate", config()), ("suite", suite()))
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for file, text in files().items():
        file.write_text(text, encoding="utf-8")
