"""Rewrites a Python regex for RE2, DuckDB's engine, or says that RE2 cannot match the same values."""

import re
import warnings
from functools import cache
from re import _parser as parser  # type: ignore[attr-defined]
from typing import Any

from layergate.rules.metrics.domain import Unsupported

# Python's classes cover Unicode; RE2's cover ASCII.
_SPACES = "".join(rf"\x{{{code:x}}}" for code in range(0x3001) if chr(code).isspace())
_CLASSES = {"DIGIT": r"\p{Nd}", "WORD": r"\p{L}\p{N}_", "SPACE": _SPACES}
_MAX_REPEAT = 200


@cache
def to_re2(pattern: str) -> str:
    if "[:" in pattern:  # pandas hands POSIX classes to RE2, and Python reads them as plain sets
        raise Unsupported
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = parser.parse(pattern)
    except re.error:
        raise Unsupported from None
    if parsed.state.flags & ~(re.UNICODE | re.DOTALL):
        raise Unsupported
    return ("(?s)" if parsed.state.flags & re.DOTALL else "") + _sequence(parsed, at_end=True, repeats=1)


def _sequence(items: Any, *, at_end: bool, repeats: int) -> str:
    last = len(items) - 1
    return "".join(_item(op.name, argument, at_end and i == last, repeats) for i, (op, argument) in enumerate(items))


def _item(op: str, argument: Any, at_end: bool, repeats: int) -> str:
    match op, argument:
        case "LITERAL", code:
            return _char(code)
        case "NOT_LITERAL", code:
            return f"[^{_char(code)}]"
        case "ANY", _:
            return "."
        case "IN", members:
            return _set([(kind.name, member) for kind, member in members])
        case "BRANCH", (_, branches):
            return f"(?:{'|'.join(_sequence(branch, at_end=at_end, repeats=repeats) for branch in branches)})"
        case "SUBPATTERN", (_, 0, 0, items):
            return f"(?:{_sequence(items, at_end=at_end, repeats=repeats)})"
        case "MAX_REPEAT" | "MIN_REPEAT", (low, high, items):
            bounded = high != parser.MAXREPEAT
            repeats *= max(high if bounded else low, 1)
            if repeats <= _MAX_REPEAT:  # RE2 writes counted repeats out, and refuses large programs
                return f"(?:{_sequence(items, at_end=False, repeats=repeats)}){{{low},{high if bounded else ''}}}"
        case "AT", anchor if anchor.name in ("AT_BEGINNING", "AT_BEGINNING_STRING"):
            return r"\A"
        case "AT", anchor if anchor.name == "AT_END_STRING":
            return r"\z"
        case "AT", anchor if anchor.name == "AT_END" and at_end:  # Python's $ also matches before a final newline
            return r"\n?\z"
    raise Unsupported


def _set(members: list[tuple[str, Any]]) -> str:
    parts = []
    for kind, member in members:
        if kind == "CATEGORY":
            name = member.name.removeprefix("CATEGORY_")
            if name.startswith("NOT_") and len(members) > 1:
                raise Unsupported
            parts.append(("^" if name.startswith("NOT_") else "") + _CLASSES[name.removeprefix("NOT_")])
        else:
            parts.append("^" if kind == "NEGATE" else "-".join(map(_char, member if kind == "RANGE" else [member])))
    return f"[{''.join(parts)}]"


def _char(code: int) -> str:
    return chr(code) if chr(code).isascii() and chr(code).isalnum() else rf"\x{{{code:x}}}"
