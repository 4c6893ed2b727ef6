"""Reads one suite file. GX would drop a mistyped rule and pass; here every mistake is an error with its line."""

import re
import warnings
from collections import defaultdict
from datetime import date
from difflib import get_close_matches
from typing import Any, Literal

from great_expectations.core.suite_parameters import build_suite_parameters
from great_expectations.expectations import Expectation
from pydantic import BaseModel, ConfigDict

from layergate.errors import Location, UserError, did_you_mean
from layergate.project.config import Strict
from layergate.project.yaml_file import Document, Key
from layergate.rules.catalogue import CATALOGUE, Dimension
from layergate.rules.instances import instantiate
from layergate.rules.metrics.condition_text import read_condition_text
from layergate.rules.registry import expectation_class, expectation_types
from layergate.rules.rule import Rule, Suite, default_id
from layergate.rules.suites.gx_formats import AS_DATES, in_current_format
from layergate.rules.suites.ids import told_apart
from layergate.text import shown

MAX_RULES = 2_000
SEVERITIES = ("critical", "warning", "info")
TEXT_ARGUMENTS = re.compile(
    r"column(_A|_B|_list|_set)?|regex(_list)?|like_pattern(_list)?|strftime_format|other_column|group_by|condition"
)
_EXAMPLES = {"mostly": "a share from 0 to 1, such as 0.95", "value_set": "a list, such as [paid, open]"}


class SuiteMeta(BaseModel):
    pattern: Literal["audit-write-publish", "write-audit-publish"] | None = None


class RuleMeta(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    id: str | None = None
    scope: Literal["batch", "table"] = "batch"
    quarantine: bool = False
    since: date | None = None
    dimension: Dimension | None = None
    position: Literal["before_publish", "after_publish"] | None = None


class RuleEntry(Strict):
    type: str
    kwargs: dict[str, Any] | None = None
    severity: str | None = None
    meta: dict[str, Any] | None = None
    description: str | None = None
    notes: Any = None
    id: Any = None
    rendered_content: Any = None


class SuiteEntry(Strict):
    expectations: list[Any] | None
    meta: dict[str, Any] | None = None
    suite_parameters: dict[str, Any] | None = None
    name: Any = None
    notes: Any = None
    id: Any = None


def read_suite(document: Document) -> Suite:
    if document.data is None:
        return Suite()
    if isinstance(document.data, list):
        raise UserError("Put the list of rules under a line `expectations:`.", document.at())
    document = in_current_format(document)
    suite = document.parse(SuiteEntry, document.data)
    entries = suite.expectations or []
    if len(entries) > MAX_RULES:
        raise UserError(f"The suite has {len(entries):,} rules; the limit is {MAX_RULES:,}.", document.at())
    pattern = _meta(document, SuiteMeta, suite.meta, "meta").pattern
    read, errors = [], []
    for index in range(len(entries)):
        try:
            read.append((_rule(document, index, suite.suite_parameters or {}), entries[index]))
        except UserError as error:
            errors.append(error)
    rules: dict[str, Rule] = {}
    for rule in _with_own_ids(read):
        if (twin := rules.setdefault(rule.id, rule)) is not rule:
            problem = f"The rule at {twin.where} has the id `{rule.id}` too. Give one of them another `meta.id`."
            errors.append(UserError(problem, rule.where))
    if errors:
        raise UserError.of_all(errors)
    return Suite(tuple(rules.values()), pattern)


def _with_own_ids(read: list[tuple[Rule, dict[str, Any]]]) -> list[Rule]:
    """Each rule comes with its entry in the file. They stay in that order."""
    named, by_default_id = [], defaultdict(list)
    for rule, entry in read:
        if (entry.get("meta") or {}).get("id") is None:
            by_default_id[rule.id].append((rule, entry.get("kwargs") or {}))
        else:
            named.append(rule)
    position = {id(rule.expectation): index for index, (rule, _) in enumerate(read)}
    rules = [*named, *(rule for twins in by_default_id.values() for rule in told_apart(twins))]
    return sorted(rules, key=lambda rule: position[id(rule.expectation)])


def _rule(document: Document, index: int, parameters: dict[str, Any]) -> Rule:
    keys = ("expectations", index)
    data = document.data["expectations"][index]
    kind = _kind(document, data, keys)
    entry = document.parse(RuleEntry, data, *keys)
    meta = _meta(document, RuleMeta, entry.meta, *keys, "meta")
    written = document.written["expectations"][index].get("kwargs") or {}
    given = dict(entry.kwargs or {})
    needs_dates = bool(given.pop(AS_DATES, False))
    given.pop("result_format", None)  # the gate needs the counts, which BOOLEAN_ONLY would leave out
    severity = str(entry.severity or given.pop("severity", None) or "critical").lower()
    if severity not in SEVERITIES:
        problem = f"Unknown severity `{severity}`.{did_you_mean(severity, SEVERITIES)}"
        raise UserError(problem, document.at(*keys, "severity"))
    for place in (place for place in document.curly if place[:3] == (*keys, "kwargs")):
        problem = "This value is in curly quotes, which YAML takes as part of it. Put it in straight ones."
        raise UserError(problem, document.at(*place))
    arguments = [name for name in kind.__fields__ if name not in ("meta", "severity", "library_metadata")]
    for name, value in given.items():
        if isinstance(value, str) and re.fullmatch(r"\s*\{\{.*\(.*\}\}\s*", value):
            problem = "A suite is not rendered as Jinja. Use `{$PARAMETER: name}` with the suite's `suite_parameters`."
            raise UserError(problem, document.at(*keys, "kwargs", name))
        if name not in arguments:
            hint = _stray_hint(name) if value is None else did_you_mean(name, arguments)
            problem = f"{entry.type} takes no argument `{name}`.{hint}"
            raise UserError(problem, document.at(*keys, "kwargs", name))
    kwargs = {name: written[name] if TEXT_ARGUMENTS.fullmatch(name) else value for name, value in given.items()}
    substituted = [name for name, value in kwargs.items() if isinstance(value, dict) and "$PARAMETER" in value]
    kwargs |= {name: _parameter(kwargs[name], parameters, document.at(*keys, "kwargs", name)) for name in substituted}
    try:
        kwargs |= read_condition_text(kwargs.get("row_condition"), kwargs.get("condition_parser"))
        kwargs = {"description": entry.description, **kwargs, "severity": severity}
        expectation = instantiate(kind, **kwargs)
        _check_arguments(expectation)
    except Exception as error:  # GX's validators raise many kinds
        name, problem = _explain(error, entry.type)
        raise UserError(problem, document.at(*keys, "kwargs", name)) from None
    is_on_ledger = entry.type in CATALOGUE and CATALOGUE[entry.type].judges == "health"
    if is_on_ledger and meta.position == "before_publish":
        raise UserError(
            f"{entry.type} judges past builds, so only `layergate monitor` runs it.", document.at(*keys, "meta")
        )
    is_health = is_on_ledger or entry.type == "expect_data_to_be_fresh"
    rule = Rule(
        id=meta.id or default_id(expectation),
        expectation=expectation,
        where=document.at(*keys),
        table_scope=meta.scope == "table" or is_health or entry.type == "expect_table_row_count_to_equal_other_table",
        own_dimension=meta.dimension,
        quarantine=meta.quarantine,
        since=meta.since,
        after_publish=meta.position == "after_publish" if meta.position else is_health,
        needs_dates=needs_dates,
        kwargs=kwargs,
        written={name: value for name, value in written.items() if name not in substituted},
    )
    if mistake := _quarantine_mistake(rule):
        raise UserError(mistake, document.at(*keys, "meta", "quarantine"))
    return rule


def _parameter(reference: dict[str, Any], parameters: dict[str, Any], where: Location) -> Any:
    try:
        return build_suite_parameters({"value": reference}, parameters, interactive_evaluation=True)[0]["value"]
    except Exception:  # GX's parser raises many kinds
        name = shown(reference["$PARAMETER"], 200)
        fix = (
            "To compare two models, use expect_table_row_count_to_equal_other_table or expect_totals_to_match."
            if "urn:great_expectations" in name
            else "Give each name in it a value under the suite's `suite_parameters`."
        )
        raise UserError(f"The parameter `{name}` has no value. {fix}", where) from None


def _stray_hint(name: str) -> str:
    """For a key without a value, which is what a slip inside { } leaves."""
    if ":" in name:
        return " Put a space after the colon."
    separator = " Write numbers without thousands separators." if re.fullmatch(r"\d{3}(\.\d+)?", name) else ""
    return f"{separator} If it belongs to a list, put the list in [ ]."


def _quarantine_mistake(rule: Rule) -> str | None:
    if not rule.quarantine:
        return None
    if not rule.judges_rows:
        return f"{rule.type} does not judge single rows, so it cannot quarantine any."
    if rule.table_scope or rule.after_publish:
        return "Only rows of the batch can be quarantined, before it is published. Remove `scope` and `position`."
    if rule.severity == "critical" and rule.expectation.mostly == 1:
        return (
            "A critical quarantine rule needs `mostly`, the share of rows that must pass: without it the first bad row "
            "blocks the batch. Add `mostly: 0.99`, or make it `severity: warning`."
        )
    return None


def _kind(document: Document, data: Any, keys: tuple[Key, ...]) -> type[Expectation]:
    if not isinstance(data, dict) or not isinstance(data.get("type"), str):
        raise UserError("Each rule starts with `- type: expect_...`.", document.at(*keys))
    known = expectation_types()
    if data["type"] not in known:
        problem = f"Unknown expectation `{data['type']}`.{did_you_mean(data['type'], known)}"
        raise UserError(problem, document.at(*keys, "type"))
    kind = expectation_class(data["type"])
    for key in [key for key in data if key not in RuleEntry.model_fields]:
        if home := "meta" if key in RuleMeta.model_fields else "kwargs" if key in kind.__fields__ else None:
            raise UserError(f"`{key}` belongs under `{home}:`.", document.at(*keys, key))
    return kind


def _meta(document: Document, model: Any, meta: dict[str, Any] | None, *keys: Key) -> Any:
    """`meta` is free-form in GX, so only a key that is nearly one of ours counts as a mistake."""
    for key in meta or {}:
        if key not in model.model_fields and get_close_matches(key.lower(), model.model_fields, cutoff=0.8):
            raise UserError(f"Unknown key `{key}`.{did_you_mean(key, model.model_fields)}", document.at(*keys, key))
        if key == "severity":
            raise UserError("`severity` belongs beside `type`, not under `meta`.", document.at(*keys, key))
    return document.parse(model, meta, *keys)


def _check_arguments(expectation: Expectation) -> None:
    """Mistakes that GX would only meet once there is data."""
    low, high = getattr(expectation, "min_value", None), getattr(expectation, "max_value", None)
    if type(low) is type(high) and low is not None and low > high:
        raise UserError("`min_value` is above `max_value`.")
    for regex in [getattr(expectation, "regex", ""), *getattr(expectation, "regex_list", [])]:
        try:
            with warnings.catch_warnings(action="ignore"):
                re.compile(re.sub(r"\\[pP]\{\w+\}", "x", regex))  # pandas takes \p{L}, which `re` does not
        except re.error as error:
            raise UserError(f"`{regex}` is not a valid regex: {error.msg}.") from None


def _explain(error: Exception, kind: str) -> tuple[str, str]:
    """The argument at fault, if GX names one, and what is wrong with it."""
    if not hasattr(error, "errors"):
        return "", str(error)
    problems = error.errors()
    name = str(problems[0]["loc"][0])
    if problems[0]["type"] == "value_error.missing" and len(problems[0]["loc"]) == 1:
        return name, f"{kind} needs the argument `{name}`."
    if name in ("min_value", "max_value"):
        return (
            name,
            f"`{name}` should be a number with no thousands separator, or a date or time such as 2024-06-01 or 09:30.",
        )
    if name in _EXAMPLES:
        return name, f"`{name}` should be {_EXAMPLES[name]}."
    subject = kind if name == "__root__" else f"`{name}`"
    return name, f"{subject}: {problems[0]['msg'].rstrip('.')}.".replace("?.", "?")
