"""A call of a layer macro: its arguments, and the query that it stands for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from sqlglot import exp

from layergate.project.config import Strict
from layergate.warehouse.tree import raw, tree

Names = Annotated[list[str], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]


@dataclass(frozen=True)
class Binding:
    """Which rows of a table one day of a model needs."""

    column: str
    """Those whose value in this column falls on that day..."""
    before: int = 0
    """...or on one of this many days before it."""
    until: str | None = None
    """In an as-of join, those that are valid then: from `column` up to but not including this column."""
    reads_until: bool = False
    """The model takes more from `until` than whether a row is valid."""
    is_cast: bool = False
    """The model casts the column to a date itself, and so in the time zone of the session."""

    def widened(self, days: int) -> "Binding":
        return replace(self, before=self.before + days)


@dataclass(frozen=True)
class Given:
    """What a call's query is written over."""

    rows: exp.Expr
    """A query of the input's rows. In a build it may hold only those of some days."""
    days: Sequence[date] | None = None
    """For a call that makes its own calendar, the days to make. None outside a build."""
    columns: Sequence[str] | None = None
    """The input's columns. None outside a build."""


class Call(Strict):
    input: str
    """The input as `ref` or `source` writes it."""
    sampled: str | None = None
    """Under --empty and --sample, they write a query in its place. This is whichever they wrote."""

    def query(self, given: Given) -> exp.Expr:
        return given.rows

    def outline(self, rows: exp.Expr) -> exp.Expr:
        """A plain query with the same columns from the same origins, for code that reads SQL and does not run it."""
        return self.query(Given(rows))

    def reach(self, binding: Binding) -> Binding | None:
        """What a day really needs of the input, given what it needs of it in the outline."""
        return binding

    def makes(self, day: date) -> bool:
        """Whether a day of its input is a day of its result."""
        return True

    @property
    def all_rows(self) -> exp.Expr:
        return tree("select * from $input", input=raw(self.sampled or self.input))

    @property
    def signature(self) -> dict[str, Any]:
        """What the fingerprint of a model's SQL takes from it. A new version of the query changes nothing here."""
        return {"macro": type(self).__name__, **self.model_dump(exclude={"sampled"}, exclude_defaults=True)}


class Files(Call):
    pass


class Days(Call):
    by: str | None = None
    before: int = Field(default=0, ge=0, le=3660)

    def reach(self, binding: Binding) -> Binding:
        return replace(binding, before=max(binding.before, self.before))
