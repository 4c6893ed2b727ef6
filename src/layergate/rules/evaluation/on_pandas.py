"""Runs a rule on GX's own pandas engine, over only the columns that it reads."""

import threading
import warnings
from collections.abc import Sequence
from typing import Any

from great_expectations.execution_engine import PandasExecutionEngine
from great_expectations.expectations import Expectation
from great_expectations.validator.validator import Validator

from layergate.errors import UserError
from layergate.rules.metrics.condition_text import with_moments
from layergate.rules.metrics.conditions import condition_query, condition_sql
from layergate.rules.metrics.domain import POSITION, Day, Domain, Rows, Unsupported
from layergate.rules.rule import columns_of
from layergate.rules.verdict import Finding
from layergate.warehouse.base import ForRules
from layergate.warehouse.columns import Kind
from layergate.warehouse.downloads import frame_of
from layergate.warehouse.sql import quote

_DAY = "layergate day"
_KEPT = "layergate kept"
_ONE_AT_A_TIME = threading.Lock()  # silencing warnings changes the whole process


class EngineError(UserError):
    """GX could not evaluate the rule. Its message can quote data values."""


class _QuietValidator(Validator):
    def _determine_progress_bars(self) -> bool:
        return False


def judge_on_pandas(
    warehouse: ForRules, rows: Rows, expectation: Expectation, days: Sequence[Day]
) -> tuple[dict[Day, Finding], str | None]:
    """The findings, and the unexpected rows as the part of a query from `from` on."""
    frame, expectation = _within_condition(warehouse, rows, expectation)
    by_day = frame.pop(_DAY)
    findings, positions = {}, []
    for day in days:
        part = frame if not rows.day else frame[by_day.isna() if day is None else by_day == day]
        answer = _validate(part, expectation)
        result = dict(answer.result or {})
        positions += [index + 1 for index in result.pop("unexpected_index_list", None) or []]
        for complete_only in ("unexpected_list", "unexpected_index_query"):
            result.pop(complete_only, None)
        findings[day] = Finding(bool(answer.success), result)
    if not positions:
        return findings, None
    return (
        findings,
        f"from {rows.numbered} where {POSITION} in (select p::bigint from {warehouse.register(p=positions)})",
    )


def _within_condition(warehouse: ForRules, rows: Rows, expectation: Expectation) -> tuple[Any, Expectation]:
    """The rows to judge, and the rule for them. We apply its condition, as GX would find no date equal to a string."""
    domain, condition = Domain(warehouse, rows), getattr(expectation, "row_condition", None)
    try:
        within, query = condition_sql(domain, condition), None
    except Unsupported:
        within, query = "true", condition_query(domain, condition)
        condition = query  # any other kind stays with GX
    selected = [f"{rows.day_or_null} as {quote(_DAY)}", f"coalesce({within}, false) as {quote(_KEPT)}"]
    frame = frame_of(warehouse, f"select {', '.join([*selected, *_needed(rows, expectation)])} from {rows.source}")
    kept = frame.pop(_KEPT)
    if not condition:
        return frame, expectation
    frame = frame.loc[_queried(frame, rows, query)] if query else frame[kept]
    return frame, expectation.copy(update={"row_condition": None, "condition_parser": None})


def _queried(frame: Any, rows: Rows, query: str) -> Any:
    comparable = frame.copy(deep=False)
    text, moments = with_moments(query, rows)
    try:
        for column in (column for column in rows.columns if column.name in frame):
            if column.kind is Kind.DATE:
                comparable[column.name] = frame[column.name].astype("datetime64[us]")
            elif column.kind is Kind.ZONED:
                comparable[column.name] = frame[column.name].dt.tz_convert(rows.timezone)
        return comparable.query(text, local_dict=moments).index
    except Exception as error:
        raise EngineError(f"pandas could not run its `row_condition`: {str(error).splitlines()[0]}") from error


def _needed(rows: Rows, expectation: Expectation) -> list[str]:
    names = columns_of(expectation)
    if names:  # a user's expectation may name further columns in arguments of its own
        names += [value for value in expectation.configuration.kwargs.values() if isinstance(value, str)]
    named = {rows.columns[name].name for name in names if name in rows.columns}
    condition = str(getattr(expectation, "row_condition", None) or "").lower()
    wanted = [c for c in rows.columns if not named or c.name in named or c.name.lower() in condition]
    return [f"{quote(c.name)}::varchar as {quote(c.name)}" if c.kind is Kind.TEXT else quote(c.name) for c in wanted]


def _validate(frame: Any, expectation: Expectation) -> Any:
    engine = PandasExecutionEngine()
    engine.load_batch_data("batch", frame)
    complete = {"result_format": "COMPLETE", "return_unexpected_index_query": False}
    runtime = {"result_format": complete, "catch_exceptions": False}
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
        try:
            [answer] = _QuietValidator(engine).graph_validate([expectation.configuration], runtime)
        except Exception as error:
            raise EngineError(f"GX could not run it: {str(error).strip().splitlines()[0]}") from error
    return answer
