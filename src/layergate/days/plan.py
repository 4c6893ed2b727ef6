"""What one build of a model that is loaded by day has to do."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING

from layergate.days.book import DayRecord
from layergate.days.window import Window
from layergate.landing.problems import Problem

if TYPE_CHECKING:
    from layergate.landing.folder import LandedFile


@dataclass(frozen=True)
class Request:
    business_day: date
    window: Window | None = None
    full_refresh: bool = False


@dataclass
class DayPlan:
    anew: bool
    """The table is built from nothing."""
    owed: dict[date, DayRecord] = field(default_factory=dict)
    """The days to write, each with what it is about to be built from."""
    rewritten: set[date] = field(default_factory=set)
    """Those of them that hold rows now."""
    touched: dict[date, DayRecord] = field(default_factory=dict)
    """Days whose files have new dates or names but the same content. Only their records change."""
    input_horizon: date = date.min
    keeps_other_days: bool = False
    starts_at: date | None = None
    """For a buffer that was dropped after its first days' files had gone: readers take those days as expired."""
    files: dict[date, list[LandedFile]] = field(default_factory=dict)
    carried: list[str] = field(default_factory=list)
    """Undated files that were loaded and then taken away. Their rows stay when their day is rewritten."""
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def lost_history(name: str, why: str, first: date | None = None) -> str:
    return (
        f"Rebuilding {name} would lose history: {why}. It is unchanged. Rebuild the days that remain with "
        f"`layergate build --from {first or 'DAY'}`, or drop the table to start again without the others."
    )
