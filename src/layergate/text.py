"""Small pieces of wording that messages and pages share."""

import getpass
import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from decimal import Decimal


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def figure(value: float | None) -> str:
    if value is None:
        return "no value"
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


def some(items: Sequence[object], limit: int = 5) -> str:
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + rest


def without_secrets(text: str) -> str:
    """Masks passwords in URLs and connection strings, and the values of dbt's DBT_ENV_SECRET variables."""
    for name in os.environ:
        if name.startswith("DBT_ENV_SECRET") and (secret := os.environ[name]).strip():
            text = text.replace(secret, "*****")
    return re.sub(r"(://[^\s/:@]*:)[^\s/]+(?=@)|(password=)[^\s&']+", r"\1\2*****", text, flags=re.I)


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user can have no name
        return "unknown"


def shown(value: object, width: int = 60) -> str:
    """A data value on one line. Control characters are escaped, so data cannot drive a terminal."""
    if value is None:
        return "NULL"
    if isinstance(value, list | tuple | set):
        return f"[{some([shown(member, width) for member in value], 8)}]"
    if isinstance(value, dict):
        return ", ".join(f"{key}: {shown(member, width)}" for key, member in value.items())
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float | Decimal):
        return f"{value:.15g}"
    text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in without_secrets(str(value))) or "''"
    return text if len(text) <= width else text[: width - 1] + "…"


def spans(days: Iterable[date]) -> list[tuple[date, date]]:
    """Runs of consecutive days, each as its first and last day."""
    runs: list[tuple[date, date]] = []
    for day in sorted(set(days)):
        if runs and runs[-1][1] + timedelta(1) == day:
            runs[-1] = (runs[-1][0], day)
        else:
            runs.append((day, day))
    return runs


def day_list(days: Iterable[date], limit: int = 5) -> str:
    return some([str(first) if first == last else f"{first} to {last}" for first, last in spans(days)], limit)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def folded(name: str) -> str:
    """`Order ID`, `order_id` and `OrderId` are one name."""
    plain = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"(?<=[^\s_-])[\s_-]+(?=[^\s_-])", "", plain)


def suffixed(name: str, suffix: str, longest: int | None) -> str:
    """Appends a suffix to a name. If that is over `longest` bytes, the name is cut and gets a digest to stay unique."""
    if longest is None or len((name + suffix).encode()) <= longest:
        return name + suffix
    ending = f"_{digest(name)[:8]}{suffix}"
    return name.encode()[: longest - len(ending)].decode(errors="ignore") + ending
