"""Rewrites one of our regexes, which are written for RE2, for PostgreSQL.

Its own classes depend on the locale, so each is spelled out as ranges of code points.
"""

import re
import sys
import unicodedata
from functools import cache
from itertools import groupby

_TOKEN = re.compile(r"\\x\{(?P<long>\w+)\}|\\x(?P<short>\w\w)|\\p\{(?P<category>\w+)\}|\\.|.", re.S)


def from_re2(pattern: str) -> str:
    dot = "." if pattern.startswith("(?s)") else r"[^\n]"
    parts, in_set = [], False
    for token in _TOKEN.finditer(pattern.removeprefix("(?s)")):
        text = token[0]
        if code := token["long"] or token["short"]:
            text = _escaped(int(code, 16))
        elif token["category"] or text == r"\d":
            ranges = _ranges(token["category"]) if token["category"] else "0-9"
            text = ranges if in_set else f"[{ranges}]"
        elif text in ("[", "]"):
            in_set = text == "["
        elif not in_set:
            text = {".": dot, r"\z": r"\Z"}.get(text, text)
        parts.append(text)
    return "".join(parts)


def _escaped(code: int) -> str:
    return rf"\U{code:08x}"


@cache
def _ranges(prefix: str) -> str:
    return "".join(ranges for category, ranges in _categories().items() if category.startswith(prefix))


@cache
def _categories() -> dict[str, str]:
    ranges: dict[str, str] = {}
    first = 0
    for category, run in groupby(map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))):
        end = first + len(list(run))
        ranges[category] = f"{ranges.get(category, '')}{_escaped(first)}-{_escaped(end - 1)}"
        first = end
    return ranges
