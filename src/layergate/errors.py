"""Mistakes that a user can fix. They are shown as a message, never as a traceback."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Self


@dataclass(frozen=True)
class Location:
    path: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


class UserError(Exception):
    def __init__(self, problem: str, where: Location | None = None) -> None:
        super().__init__(f"{where}: {problem}" if where else problem)

    @classmethod
    def of_all(cls, errors: Sequence["UserError"]) -> Self:
        """Every mistake at once, so that one edit can fix them all."""
        return cls("\n".join(dict.fromkeys(map(str, errors))))


class Unreachable(UserError):
    """The server that holds the ledger or the locks does not answer."""


def did_you_mean(name: object, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid name, to follow the one that reports `name`."""
    by_lower = {candidate.lower(): candidate for candidate in valid}
    words = sorted(str(name).lower().split("_"))  # `be_not_null` is nearer to `not_be_null` than to `be_null`
    close = [candidate for candidate in by_lower if sorted(candidate.split("_")) == words]
    close += get_close_matches(str(name).lower(), by_lower, n=1, cutoff=0.5)
    if close:
        return f" Did you mean `{by_lower[close[0]]}`?"
    return f" Choose from: {', '.join(by_lower.values())}." if 0 < len(by_lower) <= 15 else ""


@contextmanager
def needs_extra(extra: str, what: str) -> Iterator[None]:
    """Around the import of an optional dependency."""
    try:
        yield
    except ImportError:
        raise UserError(f"{what} needs the extra `{extra}`. Install layergate again, as layergate[{extra}].") from None
