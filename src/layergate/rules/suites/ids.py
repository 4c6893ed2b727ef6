"""Tells apart the rules of one type on one column by what they say, so that their order does not matter."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from layergate.rules.rule import Rule
from layergate.text import digest

_THRESHOLDS = re.compile(r"mostly|(min|max|strict)_\w+|\w*tolerance|threshold|multiplier|within|value|quantile_ranges")
_COSMETIC = ("batch_id", "catch_exceptions", "condition_parser", "description", "id", "notes", "result_format")


def told_apart(twins: Sequence[tuple[Rule, Mapping[str, Any]]]) -> list[Rule]:
    """`twins` share a default id. Each comes with its arguments, before any `$PARAMETER` is filled in.

    A rule's id gains a digest of the first description of it that fits none of the others. A rule that is given
    twice is returned once.
    """
    described = {tuple(_descriptions(rule, arguments)): rule for rule, arguments in twins[::-1]}
    if len(described) == 1:
        return list(described.values())
    fitting = Counter(pair for descriptions in described for pair in enumerate(descriptions))
    rules = []
    for descriptions, rule in described.items():
        own = next(text for level, text in enumerate(descriptions) if fitting[level, text] == 1)
        rules.append(replace(rule, id=f"{rule.id}:{digest(own)[:6]}", shared_id=rule.id) if own else rule)
    return rules


def _descriptions(rule: Rule, arguments: Mapping[str, Any]) -> list[str]:
    """From the least detail to the most. Thresholds come last, as they change most often."""
    given = {name: value for name, value in arguments.items() if value is not None and name not in _COSMETIC}
    subject = {name: given[name] for name in ("row_condition", "metric") if given.get(name, "row_count") != "row_count"}
    effect = [rule.severity, rule.table_scope, rule.quarantine, rule.after_publish]
    test = {name: None if _THRESHOLDS.fullmatch(name) else value for name, value in given.items()}
    levels = [subject, [subject, effect], [test, effect], [given, effect, str(rule.since)]]
    return [json.dumps(level, sort_keys=True) if level else "" for level in levels]
