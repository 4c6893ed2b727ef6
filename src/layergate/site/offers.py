"""The rules that the editor offers for each column, with values that its profile suggests. None of them holds SQL."""

from collections.abc import Iterator, Mapping
from typing import Any

from layergate.scaffold.spelling import as_yaml
from layergate.warehouse.columns import MOMENTS, NUMBERS, Column, Kind

LABELS = {
    "expect_column_values_to_not_be_null": "is never empty",
    "expect_column_values_to_be_unique": "is different in every row",
    "expect_column_values_to_be_between": "lies in a range",
    "expect_column_mean_to_be_between": "has its mean in a range",
    "expect_column_values_to_be_in_set": "is one of a list",
    "expect_column_value_lengths_to_be_between": "has its length in a range",
    "expect_column_values_to_match_regex": "matches a pattern",
    "expect_column_values_to_be_clean_text": "has no garbled characters",
    "expect_table_row_count_to_be_between": "has a number of rows in a range",
    "expect_metric_to_be_typical": "has a usual number of rows each day",
    "expect_schema_to_be_unchanged": "keeps its columns",
}
FIELDS = {
    "min_value": "At least",
    "max_value": "At most",
    "value": "Exactly",
    "value_set": "Values, with commas between",
    "regex": "Regular expression",
    "max_drop": "Largest drop, as a share",
    "max_rise": "Largest rise, as a share",
    "mostly": "Share of rows that must pass",
}
"""The only arguments that the editor can set, besides the column."""
Offer = tuple[str, dict[str, Any]]


def offers(column: Column | None, profile: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Without a column, those for the table as a whole."""
    return [
        {
            "type": f"expect_{kind}",
            "label": LABELS[f"expect_{kind}"],
            "fields": {k: _typed(v) for k, v in fields.items()},
        }
        for kind, fields in (_for_column(column, profile) if column else _for_table())
    ]


def _for_table() -> Iterator[Offer]:
    yield "table_row_count_to_be_between", {"min_value": 1, "max_value": None}
    yield "metric_to_be_typical", {}
    yield "schema_to_be_unchanged", {}


def _for_column(column: Column, profile: Mapping[str, Any]) -> Iterator[Offer]:
    def between(name: str) -> dict[str, Any]:
        return dict(zip(("min_value", "max_value"), profile.get(name) or (None, None), strict=True))

    yield "column_values_to_not_be_null", {"mostly": profile.get("mostly")}
    if column.kind in NUMBERS | MOMENTS:
        yield "column_values_to_be_between", between("bounds") | {"mostly": None}
    if column.kind in NUMBERS:
        yield "column_mean_to_be_between", between("middle")
    if column.kind in (Kind.TEXT, Kind.INTEGER):
        yield "column_values_to_be_in_set", {"value_set": profile.get("members") or None, "mostly": None}
    if column.kind is Kind.TEXT:
        yield "column_value_lengths_to_be_between", between("lengths") | {"mostly": None}
        yield "column_values_to_match_regex", {"regex": None, "mostly": None}
        yield "column_values_to_be_clean_text", {"mostly": None}
    if column.kind not in (Kind.BOOLEAN, Kind.OTHER):
        yield "column_values_to_be_unique", {}


def _typed(value: Any) -> str:
    return "" if value is None else as_yaml(value)[1:-1] if isinstance(value, list) else str(value)
