"""A rule: one GX expectation, with what layergate adds to it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Any

from layergate.errors import Location
from layergate.rules.catalogue import CATALOGUE, GROWING, RELATING_ROWS, Dimension, Judges
from layergate.rules.queries import compares_rows
from layergate.text import digest

if TYPE_CHECKING:
    from great_expectations.expectations import Expectation


@dataclass(frozen=True, eq=False)
class Rule:
    id: str
    expectation: Expectation
    where: Location | None = None
    table_scope: bool = False
    quarantine: bool = False
    after_publish: bool = False
    since: date | None = None
    """The rows of earlier days are not judged."""
    own_dimension: Dimension | None = None
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    written: Mapping[str, Any] = field(default_factory=dict)
    """`kwargs` as the suite file spells them; empty for a rule from elsewhere."""
    is_shared: bool = False
    """The rule comes from a layer's suite or from a unique_key, and was not written for this model."""
    shared_id: str = ""
    """The rule's default id, if another rule of its file has the same one, so that `id` had to be made longer."""
    needs_dates: bool = False
    """GX 0.x would have parsed its columns' text as dates."""

    @cached_property
    def type(self) -> str:
        return self.expectation.expectation_type

    @cached_property
    def base_type(self) -> str:
        """The catalogue type that the rule is or derives from. It is empty for a user's own kind of expectation."""
        ancestry = (getattr(kind, "expectation_type", "") for kind in type(self.expectation).__mro__)
        return next((name for name in ancestry if name in CATALOGUE), "")

    @cached_property
    def judges(self) -> Judges:
        if self.base_type:
            return CATALOGUE[self.base_type].judges
        return "rows" if getattr(self.expectation, "map_metric", None) else "aggregate" if self.columns else "count"

    @property
    def severity(self) -> str:
        return self.expectation.severity.value

    @property
    def dimension(self) -> Dimension:
        if self.judges == "history" and self.expectation.metric in ("row_count", "size", "null_share"):
            return self.own_dimension or "integrity"
        return self.own_dimension or (CATALOGUE[self.base_type].dimension if self.base_type else "accuracy")

    @cached_property
    def columns(self) -> list[str]:
        return columns_of(self.expectation)

    @property
    def judges_rows(self) -> bool:
        """Whether the rule passes or fails each row."""
        return self.judges in ("rows", "unique")

    @property
    def relates_rows(self) -> bool:
        """Whether a row's verdict can depend on the other rows that are judged with it."""
        condition = getattr(self.expectation, "condition", "")
        return self.base_type in RELATING_ROWS or compares_rows(condition)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the rule's settings that can change its verdict."""
        arguments = {name: value for name, value in self.kwargs.items() if name != "description"}
        written = sorted(arguments.items()) or self.id
        return digest(self.type, written, self.severity, self.table_scope, self.quarantine, self.since)

    @property
    def judges_values(self) -> bool:
        """Whether a change to a single row, on its way into the table, can fail the rule."""
        return self.judges in ("rows", "unique", "extreme")

    @property
    def judges_schema(self) -> bool:
        return self.judges in ("schema", "type")

    @property
    def judges_whole_days(self) -> bool:
        return self.judges in ("days", "history")

    @property
    def waits(self) -> bool:
        """Whether a day could fail the rule merely for being unfinished."""
        return self.judges == "history" or (self._lower_bound is not None and not self.table_scope)

    def falls_short(self, observed: Any) -> bool:
        """Whether a count or a sum that failed was too low, and not too high."""
        return self._lower_bound is not None and (observed is None or observed <= self._lower_bound)

    @property
    def _lower_bound(self) -> Any:
        bound = getattr(self.expectation, "min_value", getattr(self.expectation, "value", None))
        return bound if self.base_type in GROWING and isinstance(bound, int | float) else None

    @property
    def needs_rows(self) -> bool:
        """Whether the rule skips a day that has no rows."""
        return self.judges in ("aggregate", "extreme") or (self.judges == "history" and bool(self.columns))

    @cached_property
    def series(self) -> str | None:
        """The name of the rule's metric history, if it has one.

        The name changes with the metric, but not with a threshold.
        """
        if self.base_type == "expect_schema_to_be_unchanged":
            return self.id
        if self.judges != "history":
            return None
        metric, column, condition = (getattr(self.expectation, key) for key in ("metric", "column", "row_condition"))
        return f"{self.id} {metric}({column or ''})" + (f" where {condition!r}" if condition else "")


@dataclass(frozen=True)
class Suite:
    rules: Sequence[Rule] = ()
    pattern: str | None = None
    prepares: bool = True
    """Whether a rule may need something before the model's SQL runs: its history, or a place for quarantined rows."""

    @property
    def keeps_rejected(self) -> bool:
        return self.pattern == "write-audit-publish"


def columns_of(expectation: Expectation) -> list[str]:
    """The columns whose values or type an expectation judges."""
    if expectation.expectation_type == "expect_table_columns_to_match_ordered_list":
        return []
    named = [getattr(expectation, key, None) for key in ("column", "column_A", "column_B")]
    return [
        name for name in [*named, *(getattr(expectation, "column_list", None) or ())] if name and isinstance(name, str)
    ]


def default_id(expectation: Expectation) -> str:
    columns = ",".join(columns_of(expectation))
    return f"{expectation.expectation_type}:{columns}" if columns else expectation.expectation_type
