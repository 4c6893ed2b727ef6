"""Every expectation that GX or layergate ships: what it judges, where it runs, and its dimension."""

from dataclasses import dataclass, replace
from typing import Literal

Dimension = Literal["integrity", "accuracy", "consistency", "timeliness"]
DIMENSIONS: tuple[Dimension, ...] = ("integrity", "accuracy", "consistency", "timeliness")

Judges = Literal[
    "rows", "unique", "extreme", "aggregate", "count", "schema", "type", "query", "days", "history", "health"
]
"""`extreme` is an aggregate that one row can fail. `days` and `history` need whole days, not only a batch's rows.
`health` reads the ledger, a release or a quarantine, and not the model's table.
"""


@dataclass(frozen=True)
class Entry:
    judges: Judges
    dimension: Dimension
    on_pandas: bool = False
    """The rule runs on pandas, because SQL cannot give GX's answer."""
    shows_observed: bool = False
    """The observed value is a count, a share or a length, and so can be shown even for a `pii` column."""


def _types(names: str) -> list[str]:
    return [name if name.endswith("_expectation") else f"expect_{name}" for name in names.split()]


def _entries(judges: Judges, dimension: Dimension, names: str, *, on_pandas: bool = False) -> dict[str, Entry]:
    return dict.fromkeys(_types(names), Entry(judges, dimension, on_pandas))


CATALOGUE = {
    **_entries("rows", "integrity", "column_values_to_not_be_null column_values_to_be_null"),
    **_entries("unique", "integrity", "column_values_to_be_unique compound_columns_to_be_unique"),
    **_entries(
        "rows",
        "accuracy",
        """column_values_to_be_between column_values_to_be_in_set column_values_to_not_be_in_set
        column_value_lengths_to_be_between column_value_lengths_to_equal
        column_values_to_match_regex column_values_to_not_match_regex
        column_values_to_match_regex_list column_values_to_not_match_regex_list
        column_values_to_match_like_pattern column_values_to_not_match_like_pattern
        column_values_to_match_like_pattern_list column_values_to_not_match_like_pattern_list
        column_values_to_be_increasing column_values_to_be_decreasing
        column_value_z_scores_to_be_less_than column_values_to_not_be_outliers
        column_values_to_be_within_fences column_values_to_not_be_rare column_values_to_be_clean_text""",
    ),
    **_entries(
        "rows",
        "accuracy",
        """column_values_to_be_dateutil_parseable column_values_to_match_strftime_format
        column_values_to_be_json_parseable column_values_to_match_json_schema""",
        on_pandas=True,
    ),
    **_entries(
        "rows",
        "consistency",
        """column_pair_values_a_to_be_greater_than_b column_pair_values_to_be_equal column_pair_values_to_be_in_set
        multicolumn_sum_to_equal multicolumn_values_to_be_equal select_column_values_to_be_unique_within_record
        column_values_to_exist_in rows_to_satisfy""",
    ),
    **_entries(
        "extreme", "accuracy", "column_min_to_be_between column_max_to_be_between column_distinct_values_to_be_in_set"
    ),
    **_entries(
        "aggregate",
        "accuracy",
        """column_sum_to_be_between column_mean_to_be_between column_median_to_be_between column_stdev_to_be_between
        column_quantile_values_to_be_between column_most_common_value_to_be_in_set
        column_unique_value_count_to_be_between column_proportion_of_unique_values_to_be_between""",
    ),
    **_entries("aggregate", "accuracy", "column_kl_divergence_to_be_less_than", on_pandas=True),
    **_entries(
        "aggregate",
        "integrity",
        """column_distinct_values_to_contain_set column_distinct_values_to_equal_set
        column_proportion_of_non_null_values_to_be_between""",
    ),
    **_entries("count", "integrity", "table_row_count_to_be_between table_row_count_to_equal"),
    **_entries("count", "consistency", "table_row_count_to_equal_other_table"),
    **_entries(
        "schema",
        "integrity",
        """column_to_exist table_column_count_to_be_between table_column_count_to_equal
        table_columns_to_match_ordered_list table_columns_to_match_set""",
    ),
    **_entries("schema", "consistency", "schema_to_be_unchanged"),
    **_entries("type", "consistency", "column_values_to_be_of_type column_values_to_be_in_type_list column_type_to_be"),
    **_entries("query", "consistency", "unexpected_rows_expectation query_results_to_match_comparison"),
    **_entries("days", "consistency", "totals_to_match"),
    **_entries("days", "timeliness", "no_time_gaps"),
    **_entries("aggregate", "timeliness", "data_to_be_fresh"),
    **_entries("health", "timeliness", "model_to_be_updated release_to_be_fresh build_to_finish build_to_publish"),
    **_entries("health", "integrity", "quarantine_to_stay_within"),
    **_entries("history", "accuracy", "metric_change_to_be_within metric_to_be_typical"),
}
CATALOGUE |= {
    name: replace(CATALOGUE[name], shows_observed=True)
    for name in _types(
        """column_value_lengths_to_be_between column_value_lengths_to_equal column_unique_value_count_to_be_between
        column_proportion_of_unique_values_to_be_between column_proportion_of_non_null_values_to_be_between
        table_row_count_to_be_between table_row_count_to_equal table_row_count_to_equal_other_table
        unexpected_rows_expectation query_results_to_match_comparison totals_to_match no_time_gaps
        quarantine_to_stay_within"""
    )
}

COUNTING_METRICS = ("row_count", "size", "null_share", "distinct_count")
"""The metrics under which a history rule observes no values."""

RELATING_ROWS = frozenset(
    _entries(
        "rows",
        "accuracy",
        """column_values_to_be_unique compound_columns_to_be_unique
        column_values_to_be_increasing column_values_to_be_decreasing column_value_z_scores_to_be_less_than
        column_values_to_not_be_outliers column_values_to_be_within_fences column_values_to_not_be_rare""",
    )
)
"""The rules under which a row's verdict depends on the other rows."""

GROWING = {
    "expect_table_row_count_to_be_between",
    "expect_table_row_count_to_equal",
    "expect_column_sum_to_be_between",
    "expect_column_unique_value_count_to_be_between",
}
"""They bound a figure that grows as a day's rows come in."""
