"""A rule: one GX expectation, with what layergate adds to it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from layergate.errors import Location

if TYPE_CHECKING:
    from great_expectations.expectations import Expectation

UNIQUENESS = ("expect_column_values_to_be_unique", "expect_compound_columns_to_be_unique")
TYPE_RULES = (
    "expect_column_values_to_be_of_type",
    "expect_column_values_to_be_in_type_list",
    "expect_column_type_to_be",
)
SCHEMA_RULES = (
    *TYPE_RULES,
    "expect_column_to_exist",
    "expect_table_column_count_to_be_between",
    "expect_table_column_count_to_equal",
    "expect_table_columns_to_match_ordered_list",
    "expect_table_columns_to_match_set",
)
EXTREMES = (
    "expect_column_min_to_be_between",
    "expect_column_max_to_be_between",
    "expect_column_distinct_values_to_be_in_set",
)


@dataclass(frozen=True, eq=False)
class Rule:
    id: str
    expectation: Expectation
    where: Location | None = None
    table_scope: bool = False
    quarantine: bool = False
    after_publish: bool = False
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    written: Mapping[str, Any] = field(default_factory=dict)
    """`kwargs` as the suite file spells them; empty for a rule from elsewhere."""
    is_sql: bool = False
    """Columns and set members are SQL, as in a dbt test, and are compared as SQL compares them."""
    dbt_tests: tuple[str, ...] = ()
    """The dbt tests that pass if this rule does."""

    @cached_property
    def type(self) -> str:
        return self.expectation.expectation_type

    @property
    def severity(self) -> str:
        return self.expectation.severity.value

    @cached_property
    def columns(self) -> list[str]:
        return columns_of(self.expectation)

    @property
    def judges_rows(self) -> bool:
        """Whether it says of each row that it passes or fails."""
        return bool(getattr(self.expectation, "map_metric", None)) and self.type not in TYPE_RULES

    @property
    def judges_values(self) -> bool:
        """Whether one row that changes on its way into the table can fail it."""
        return self.judges_rows or self.type in EXTREMES

    @property
    def judges_schema(self) -> bool:
        return self.type in SCHEMA_RULES

    @property
    def is_uniqueness(self) -> bool:
        return self.type in UNIQUENESS

    @property
    def is_column_aggregate(self) -> bool:
        return bool(self.columns) and not self.judges_rows and not self.judges_schema


@dataclass(frozen=True)
class Suite:
    rules: tuple[Rule, ...] = ()
    pattern: str | None = None

    @property
    def keeps_rejected(self) -> bool:
        return self.pattern == "write-audit-publish"


def columns_of(expectation: Expectation) -> list[str]:
    """The columns whose values or type an expectation judges."""
    if expectation.expectation_type == "expect_table_columns_to_match_ordered_list":
        return []
    named = [getattr(expectation, key, None) for key in ("column", "column_A", "column_B")]
    return [name for name in [*named, *(getattr(expectation, "column_list", None) or ())] if isinstance(name, str)]


def default_id(expectation: Expectation) -> str:
    columns = ",".join(columns_of(expectation))
    return f"{expectation.expectation_type}:{columns}" if columns else expectation.expectation_type
