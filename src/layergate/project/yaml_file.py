"""Reads a user's YAML or JSON file, keeping each value's line and its spelling."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from layergate.errors import Location, UserError, did_you_mean

MAX_BYTES = 2_000_000
MAX_VALUES = 200_000  # counted after aliases are expanded
MAX_DEPTH = 40

Key = str | int
Model = TypeVar("Model", bound=BaseModel)

_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False, ".inf": 1e999, "-.inf": -1e999}
_PYTHON_WORDS = {"NaN": "null", "Infinity": ".inf"}
"""NaN is a missing value only in a list: as a bound, null would switch it off."""
_COMMON_MISTAKES = {
    "\t": "Indent with spaces, not tabs.",
    "\u00a0": "Replace the non-breaking space, on this line or the one above, with a plain one.",
    "```": "Remove the ``` lines.",
}
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True)
class Document:
    path: str
    data: Any
    """The values, typed as in YAML 1.2: `NO`, `1:30` and `2024-06-01` are text, and `010` is ten."""
    written: Any
    """The same tree with numbers and booleans as they were spelled, for comparing with text columns."""
    lines: Mapping[tuple[Key, ...], int]
    curly: Sequence[tuple[Key, ...]]
    """The keys of the values that are written in curly quotes, which YAML takes as part of the value."""

    def at(self, *keys: Key) -> Location:
        """Where the value under these keys is, or else the nearest value that holds it."""
        while keys and keys not in self.lines:
            keys = keys[:-1]
        return Location(self.path, self.lines.get(keys, 1))

    def parse(self, model: type[Model], data: Any, *keys: Key, known: Sequence[str] = ()) -> Model:
        """Validate `data`, which sits under `keys`. `known` adds the keys of nested models to the suggestions."""
        try:
            return model.model_validate({} if data is None else data)
        except ValidationError as error:
            names = [*model.model_fields, *known]
            problems = [UserError(explain(e, names), self.at(*keys, *e["loc"])) for e in error.errors()]
            raise UserError.of_all(problems) from None


def explain(problem: Mapping[str, Any], names: Sequence[str]) -> str:
    """One of pydantic's errors as a sentence. It never repeats the value, which may be a secret."""
    key = next((part for part in reversed(problem["loc"]) if isinstance(part, str)), None)
    if problem["type"] == "extra_forbidden":
        return f"Unknown key `{key}`.{did_you_mean(key, names)}"
    if problem["type"] == "missing":
        return f"`{key}` is missing."
    expected = "should hold `key: value` lines" if problem["type"] in ("model_type", "dict_type") else problem["msg"]
    expected = expected.removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
    return f"{f'`{key}`' if key else 'This'} {expected}{'' if expected.endswith('?') else '.'}"


def read_document(file: Path, root: Path, *, repeats_allowed: bool = False) -> Document:
    """`repeats_allowed` is for dbt's own files, where the last of two equal keys wins."""
    path = file.relative_to(root).as_posix() if file.is_relative_to(root) else str(file)
    try:
        if file.stat().st_size > MAX_BYTES:
            raise UserError(f"The file is over the limit of {MAX_BYTES:,} bytes. Split it.", Location(path))
        text = file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read the file: {error.strerror}.", Location(path)) from None
    except UnicodeDecodeError:
        raise UserError("The file is not UTF-8 text. Save it as UTF-8.", Location(path)) from None
    return parse_document(text, path, repeats_allowed=repeats_allowed)


def parse_document(text: str, path: str, *, repeats_allowed: bool = False) -> Document:
    text = _json_as_yaml(text) if path.lower().endswith(".json") else text
    try:
        node = yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        near = "".join(text.splitlines()[max(line - 2, 0) : line])
        fix = next(
            (fix for mistake, fix in _COMMON_MISTAKES.items() if mistake in near),
            "Check the indentation, brackets and quotes.",
        )
        raise UserError(f"This is not valid YAML: {error.problem}. {fix}", Location(path, line)) from None
    except yaml.YAMLError:
        raise UserError("The file holds control characters. Save it as UTF-8 text.", Location(path)) from None
    reader = _Reader(path, repeats_allowed)
    data, written = reader.read(node, ()) if node else (None, None)
    return Document(path, data, written, reader.lines, reader.curly)


def _json_as_yaml(text: str) -> str:
    """Rewrites the parts of JSON that YAML reads differently: tabs, surrogate pairs, and Python's NaN and Infinity."""
    pair = r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w"
    text = re.sub(r'"(?:[^"\\]|\\.)*+"|:\s*NaN|\b(?:NaN|Infinity)\b', lambda m: _PYTHON_WORDS.get(m[0], m[0]), text)
    return re.sub(rf"\\\\|{pair}", lambda m: m[0] if m[0] == "\\\\" else json.loads(f'"{m[0]}"'), text).expandtabs(1)


class _Reader:
    def __init__(self, path: str, repeats_allowed: bool) -> None:
        self.path = path
        self.repeats_allowed = repeats_allowed
        self.lines: dict[tuple[Key, ...], int] = {}
        self.curly: list[tuple[Key, ...]] = []
        self.values = 0

    def read(self, node: yaml.Node, keys: tuple[Key, ...]) -> tuple[Any, Any]:
        self.values += 1
        line = self.lines.setdefault(keys, node.start_mark.line + 1)
        if self.values > MAX_VALUES or len(keys) > MAX_DEPTH:
            limit = f"The file expands to over {MAX_VALUES:,} values or {MAX_DEPTH} levels. Check its aliases."
            raise UserError(limit, Location(self.path, line))
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, keys)
        if isinstance(node, yaml.SequenceNode):
            members = [self.read(member, (*keys, index)) for index, member in enumerate(node.value)]
            return [data for data, _ in members], [written for _, written in members]
        if not getattr(node, "style", None) and re.fullmatch("[“”„‘’].*[“”‘’]", node.value):
            self.curly.append(keys)
        value = node.value if getattr(node, "style", None) else _plain(node.value)
        return value, None if value is None else node.value

    def _mapping(self, node: yaml.MappingNode, keys: tuple[Key, ...]) -> tuple[Any, Any]:
        own: dict[str, tuple[Any, Any]] = {}
        merged: dict[str, tuple[Any, Any]] = {}
        for key, value in node.value:
            where = Location(self.path, key.start_mark.line + 1)
            if not isinstance(key, yaml.ScalarNode):
                raise UserError("A value that starts with `{{` must be in quotes.", where)
            if key.value in own and not self.repeats_allowed:
                fix = "Is a `-` missing before it?" if keys and isinstance(keys[-1], int) else "Remove one."
                raise UserError(f"`{key.value}` is given twice. {fix}", where)
            if key.value == "<<":
                for parent in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    data, written = self.read(parent, (*keys, "<<"))
                    if not isinstance(data, dict):
                        raise UserError("`<<` merges only `key: value` mappings.", where)
                    merged = {name: (data[name], written[name]) for name in data} | merged
            else:
                self.lines[(*keys, key.value)] = key.start_mark.line + 1
                own[key.value] = self.read(value, (*keys, key.value))
        pairs = merged | own
        return {name: pair[0] for name, pair in pairs.items()}, {name: pair[1] for name, pair in pairs.items()}


def _plain(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if len(text) < 100 and _NUMBER.fullmatch(text):
        digits = text.replace("_", "")
        return int(digits) if digits.lstrip("+-").isdigit() else float(digits)
    return text
