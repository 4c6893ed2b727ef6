"""Lengths of time, as users write and read them."""

import re
from datetime import timedelta

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,6}(?:\.\d+)?)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"


def parse_duration(written: object) -> timedelta:
    text = str(written).strip().lower()
    if not re.fullmatch(f"({_PART})+", text):
        raise ValueError("should be a length of time with its unit, such as 90m, 26h or 2d")
    return timedelta(seconds=sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(_PART, text)))


def in_words(length: timedelta) -> str:
    """Writes a duration in its two largest units, such as `1h 30m`."""
    seconds = max(length.total_seconds(), 0)
    parts: list[str] = []
    if seconds < 10:
        return f"{seconds:.2g}s"
    for unit, size in _UNITS.items():
        number, seconds = divmod(seconds, size)
        parts += [f"{number:.0f}{unit}" if number else ""] if number or parts else []
    return " ".join(parts[:2]).strip()
