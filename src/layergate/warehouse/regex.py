"""Rewrites a regex in RE2's syntax for an engine that lacks its classes, or takes them from a locale."""

import re
import sys
import unicodedata
from collections.abc import Callable, Mapping
from functools import cache
from itertools import groupby

_TOKEN = re.compile(r"\\x\{(?P<long>\w+)\}|\\x(?P<short>\w\w)|\\p\{(?P<category>\w+)\}|\\.|\(\?:|.", re.S)


def spelled_out(pattern: str, char: Callable[[int], str], spellings: Mapping[str, str]) -> str:
    """Each class becomes ranges of code points, which `char` writes. `spellings` replace tokens outside a set."""
    dot = "." if pattern.startswith("(?s)") else r"[^\n]"
    parts, in_set = [], False
    for token in _TOKEN.finditer(pattern.removeprefix("(?s)")):
        text = token[0]
        if code := token["long"] or token["short"]:
            text = char(int(code, 16))
        elif token["category"] or text == r"\d":
            ranges = _ranges(token["category"], char) if token["category"] else "0-9"
            text = ranges if in_set else f"[{ranges}]"
        elif text in ("[", "]"):
            in_set = text == "["
        elif not in_set:
            text = {".": dot, **spellings}.get(text, text)
        parts.append(text)
    return "".join(parts)


@cache
def _ranges(prefix: str, char: Callable[[int], str]) -> str:
    return "".join(f"{char(first)}-{char(last)}" for name, first, last in _categories() if name.startswith(prefix))


@cache
def _categories() -> list[tuple[str, int, int]]:
    """Each run of code points that have one category, with its first and its last."""
    runs, first = [], 0
    for category, run in groupby(map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))):
        end = first + len(list(run))
        runs.append((category, first, end - 1))
        first = end
    return runs
