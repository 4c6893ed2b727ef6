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
DAY_MARK = "layergate_day"
"""A function that stands, for the proof alone, for the day on which the project counts a value."""


@dataclass(frozen=True)
class Binding:
    """Which rows of a table one day of a model needs."""

    column: str
    """The column that gives a row's day. A day of the model needs the rows of the same day."""
    before: int = 0
    """How many earlier days it needs too."""
    until: str | None = None
    """In an as-of join, the column that ends a row's validity. A row is valid from `column` until just before it."""
    reads_until: bool = False
    """Whether the model uses `until` for more than testing that a row is valid."""
    is_cast: bool = False
    """Whether the model casts the column to a date itself, and so in the time zone of the session."""

    def widened(self, days: int) -> "Binding":
        return replace(self, before=self.before + days)


@dataclass(frozen=True)
class CallInput:
    """The input from which a macro call writes its query."""

    rows: exp.Expr
    """A query of the input's rows. In a build it may hold only those of some days."""
    days: Sequence[date] | None = None
    """The days to produce, for a macro that makes its own calendar. It is None outside a build."""
    columns: Sequence[str] | None = None
    """The input's columns, or None outside a build."""
    as_text: Sequence[str] = ()
    """Those of them whose values can be compared only as text."""


class Call(Strict):
    input: str
    """The input as `ref` or `source` writes it."""
    sampled: str | None = None
    """The input as dbt renders it, which under --empty and --sample is a subquery."""

    def query(self, given: CallInput) -> exp.Expr:
        return given.rows

    def outline(self, rows: exp.Expr) -> exp.Expr:
        """Returns a simpler query with the same column lineage, for code that analyses SQL and does not run it."""
        return self.query(CallInput(rows))

    def traced(self, rows: exp.Expr) -> exp.Expr:
        """Returns the outline as the proof must see it."""
        return self.outline(rows)

    def reach(self, binding: Binding) -> Binding | None:
        """Converts what a day needs of the input in the outline to what it needs in the real query."""
        return binding

    def makes(self, day: date) -> bool:
        """Whether a day of its input is a day of its result."""
        return True

    @property
    def all_rows(self) -> exp.Expr:
        return tree("select * from $input", input=raw(self.sampled or self.input))

    @property
    def signature(self) -> dict[str, Any]:
        """The call's part of the model's SQL fingerprint.

        It is made of the arguments, so our upgrades do not change it.
        """
        return {"macro": type(self).__name__, **self.model_dump(exclude={"sampled"}, exclude_defaults=True)}


class Files(Call):
    pass


class Days(Call):
    by: str | None = None
    before: int = Field(default=0, ge=0, le=3660)

    def reach(self, binding: Binding) -> Binding:
        return replace(binding, before=max(binding.before, self.before))
