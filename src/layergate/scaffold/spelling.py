"""Writes names and values into YAML so that they read back the same."""

import json
import re
from typing import Any

import yaml

SUITE_HEADING = "# yaml-language-server: $schema=../../.schemas/suite.json\n"


def as_yaml(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(as_yaml, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_yaml(key)}: {as_yaml(member)}" for key, member in value.items()) + "}"
    if isinstance(value, str) and re.fullmatch(r"[^\W\d][\w./-]*", value) and _is_text(value):
        return value
    if isinstance(value, str):
        return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=10**9).strip()
    return json.dumps(value)


def _is_text(word: str) -> bool:
    return yaml.safe_load(word) == word and word.lower() not in ("null", "true", "false")
