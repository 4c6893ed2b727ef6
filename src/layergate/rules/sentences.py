"""Says a rule in plain words."""

from typing import Any

from layergate.rules.evaluation.keys import RequiredKey
from layergate.rules.rule import Rule
from layergate.text import shown

# Keyed by the type without `expect_`. Fields are the arguments, and the words that `sentence` adds.
_SENTENCES = {
    "column_values_to_not_be_null": "{subject} must not be null",
    "column_values_to_be_null": "{subject} must be null",
    "column_values_to_be_unique": "{subject} must be unique",
    "compound_columns_to_be_unique": "({subject}) must be unique",
    "column_values_to_be_between": "{subject} must be {range}",
    "column_values_to_be_in_set": "{subject} must be one of {value_set}",
    "column_values_to_not_be_in_set": "{subject} must be none of {value_set}",
    "column_values_to_match_regex": "{subject} must match {regex}",
    "column_values_to_not_match_regex": "{subject} must not match {regex}",
    "column_values_to_match_regex_list": "{subject} must match {match_on} of {regex_list}",
    "column_values_to_not_match_regex_list": "{subject} must match none of {regex_list}",
    "column_value_lengths_to_be_between": "the length of {subject} must be {range}",
    "column_value_lengths_to_equal": "the length of {subject} must be {value}",
    "column_values_to_be_of_type": "{subject} must be of type {type_}",
    "column_type_to_be": "{subject} must be of type {type_}",
    "column_values_to_be_in_type_list": "the type of {subject} must be one of {type_list}",
    "column_pair_values_a_to_be_greater_than_b": "{column_A} must be {above} {column_B}",
    "column_pair_values_to_be_equal": "{column_A} must equal {column_B}",
    "multicolumn_sum_to_equal": "{subject} must add up to {sum_total}",
    "column_min_to_be_between": "the smallest {subject} must be {range}",
    "column_max_to_be_between": "the largest {subject} must be {range}",
    "column_sum_to_be_between": "the sum of {subject} must be {range}",
    "column_mean_to_be_between": "the mean of {subject} must be {range}",
    "column_median_to_be_between": "the median of {subject} must be {range}",
    "column_stdev_to_be_between": "the standard deviation of {subject} must be {range}",
    "column_unique_value_count_to_be_between": "the number of distinct {subject} values must be {range}",
    "column_proportion_of_unique_values_to_be_between": "the share of distinct {subject} values must be {range}",
    "column_proportion_of_non_null_values_to_be_between": "the share of rows with a {subject} must be {range}",
    "column_distinct_values_to_be_in_set": "{subject} must hold only {value_set}",
    "column_distinct_values_to_contain_set": "{subject} must hold each of {value_set}",
    "column_distinct_values_to_equal_set": "{subject} must hold exactly {value_set}",
    "column_to_exist": "the column {subject} must exist",
    "table_row_count_to_be_between": "the row count must be {range}",
    "table_row_count_to_equal": "the row count must be {value}",
    "table_row_count_to_equal_other_table": "the row count must equal that of {other_table_name}",
    "table_columns_to_match_ordered_list": "the columns must be {column_list}, in that order",
    "table_columns_to_match_set": "the columns must {exactly} {column_set}",
    "unexpected_rows_expectation": "this query must find no rows: {unexpected_rows_query}",
}
_DATA_ARGUMENTS = ("value_set", "value_pairs_set", "row_condition", "condition")
_NOT_SAID = ("column", "column_A", "column_B", "column_list", "mostly", "row_condition", "condition_parser")


def has_data_arguments(rule: Rule) -> bool:
    return any(getattr(rule.expectation, name, None) for name in _DATA_ARGUMENTS)


def sentence(rule: Rule, *, withhold: bool = False) -> str:
    """`withhold` leaves out the arguments that can hold values of the rule's columns.

    Bounds are not personal data, so they stay.
    """
    expectation = rule.expectation
    if isinstance(expectation, RequiredKey):
        return expectation.sentence
    given = {name: getattr(expectation, name) for name in expectation.__fields__}
    words = {
        name: "<pii>" if withhold and name in _DATA_ARGUMENTS else shown(value, 120) for name, value in given.items()
    }
    words |= {
        "subject": ", ".join(rule.columns),
        "range": _range(given, words),
        "above": "at least" if given.get("or_equal") else "greater than",
        "exactly": "be" if given.get("exact_match") else "include",
    }
    kind = (rule.base_type or rule.type).removeprefix("expect_")
    if expectation.description and ("description" in expectation.__fields_set__ or rule.type != rule.base_type):
        said = expectation.description
    elif hasattr(expectation, "says"):
        said = expectation.says(words)
    elif kind in _SENTENCES:
        said = _SENTENCES[kind].format_map(words)
    else:
        arguments = [f"{name}: {words[name]}" for name in expectation.configuration.kwargs if name not in _NOT_SAID]
        said = f"{words['subject'] or 'the table'}: expect {kind.replace('_', ' ')}"
        said += f" ({', '.join(arguments)})" if arguments else ""
    if condition := given.get("row_condition"):
        said += f" where {'<pii>' if withhold else getattr(condition, 'pass_through_filter', None) or repr(condition)}"
    if 0 < given.get("mostly", 1) < 1:
        said += f" in {given['mostly'] * 100:.10g}% of rows"
    return said


def _range(given: dict[str, Any], words: dict[str, str]) -> str:
    sides = []
    if given.get("min_value") is not None:
        sides.append(f"{'above' if given.get('strict_min') else 'at least'} {words['min_value']}")
    if given.get("max_value") is not None:
        sides.append(f"{'below' if given.get('strict_max') else 'at most'} {words['max_value']}")
    if len(sides) == 2 and not (given.get("strict_min") or given.get("strict_max")):
        return f"between {words['min_value']} and {words['max_value']}"
    return " and ".join(sides) or "known"
