"""Finds erased values in free text, such as logs and messages, and replaces them."""

import json
import re
from collections.abc import Iterable, Sequence
from html import escape

ERASED = "<erased>"


def is_telling(value: str) -> bool:
    """Whether finding it in a text means anything. A short number or word can be there by chance."""
    return len(value) >= (4 if any(map(str.isalpha, value)) else 9) and not re.fullmatch(r"\d{4}-\d\d-\d\d", value)


class Needles:
    def __init__(self, values: Iterable[str], lines: Iterable[str] = ()) -> None:
        """`lines` are those in which a message shows the erased rows of a sample."""
        self.values: Sequence[str] = sorted({value.strip() for value in values if is_telling(value.strip())})
        self._values = _any(_as_a_word(each) for value in self.values for each in _spellings(value))
        self._lines = _any(
            rf'(?<= {{12}}){re.escape(each)}(?=$|\\n|["\r\n\x1b])' for line in lines for each in _spellings(line)
        )

    def are_in(self, text: str) -> bool:
        return bool(self._values.search(text))

    def removed_from(self, text: str) -> str:
        return self._values.sub(ERASED, self._lines.sub(ERASED, text))


def _any(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(patterns) or "(?!)", re.I)


def _spellings(text: str) -> set[str]:
    return {text, json.dumps(text)[1:-1], escape(text)}


def _as_a_word(value: str) -> str:
    """ann@example.com is not in jo.ann@example.com."""
    before, after = (r"[\w.+-]", r"\.?\w") if "@" in value else (r"[^\W_]", r"[^\W_]")
    return rf"(?:(?<!{before})|(?<=\\n)){re.escape(value)}(?!{after})"
