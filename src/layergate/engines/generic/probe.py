"""Asks a warehouse questions whose answers we know. What it gets wrong, no rule may use."""

import threading
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

from layergate.engines.generic.capabilities import Rows
from layergate.gate.written import has_key_in
from layergate.rules.metrics.regex import to_re2
from layergate.warehouse.base import QueryError
from layergate.warehouse.columns import Column
from layergate.warehouse.sql import days_after, instant, literal, local_time
from layergate.warehouse.transpiler import Untranslatable

_NEEDS_NONE = {
    *("and", "or", "eq", "neq", "gt", "gte", "lt", "lte", "is", "add", "sub", "mul", "escape", "alias", "dot", "kwarg"),
    *("case", "if", "coalesce", "nullif", "cast", "count", "abs", "floor", "ceil", "greatest", "rownumber"),
    *("now", "uuid", "corr", "as_json", "as_hex"),
}
"""Standard SQL, and what no verdict rests on."""


@dataclass(frozen=True)
class _Question:
    topic: str
    constructs: str
    """Those that its answer vouches for."""
    sql: str
    answer: Any


def _of(aggregate: str, *values: str, where: str = "true") -> str:
    return f"(select {aggregate} from ({' union all '.join(f'select {value} as v' for value in values)}) where {where})"


def _matches(regex: str, *texts: str) -> str:
    return _of(f"count_if(regexp_matches(v, {literal(to_re2(regex))}))", *map(literal, texts))


_DAY = str(Column("v", "VARCHAR").day("UTC")).replace('"v"', "v")
_NOON = instant("'2024-07-01 12:30:15'", "America/New_York")
_FLOATS = ("'nan'::double", "'inf'::double", "'1.5'::double")
_PAIRS = "(select 1 as k, null::int as j union all select null::int, 2)"
_QUESTIONS = [
    *(_Question("NULL", name, _of(f"{name}(v)", "1", where="v > 1"), None) for name in ("min", "max", "sum", "avg")),
    _Question("NULL", "nullsafeeq", _of("count_if(v is not distinct from null::int)", "1", "null::int"), 1),
    _Question("NULL", "nullsafeneq", _of("count_if(v is distinct from 1)", "1", "null::int"), 1),
    _Question("NULL", "except", f"(select count(*) from (select * from {_PAIRS} except select * from {_PAIRS}))", 0),
    _Question(
        "NULL",
        "exists",
        f"(select count(*) from {_PAIRS} where {has_key_in(_PAIRS, ['k', 'j'])})",
        2,
    ),
    _Question(
        "NULL",
        "logicaland logicalor",
        _of("case when bool_or(v > 1) and not bool_and(v > 1) then 1 end", "1", "2", "null::int"),
        1,
    ),
    _Question(
        "NULL",
        "hash_of_row",
        f"(select count(distinct hash_of_row(k, j)) from (select * from {_PAIRS} union all select null::int, 1))",
        3,
    ),
    _Question("NaN", "without_nan", _of("count(nullif(v, 'nan'::double))", *_FLOATS), 2),
    _Question("NaN", "isinf isfinite", _of("10 * count_if(isinf(v)) + count_if(isfinite(v))", *_FLOATS), 11),
    _Question("NaN", "stddevsamp", _of("stddev_samp(v)", "'1'::double", "'3'::double", "'5'::double"), 2),
    _Question("decimals", "avg", _of("avg(v)", "0.1::decimal(3, 1)", "0.4::decimal(3, 1)"), 0.25),
    _Question("decimals", "sum", _of("(10 * sum(v))::double", "0.1::decimal(3, 1)", "0.2::decimal(3, 1)"), 3),
    _Question("decimals", "div", _of("1 / max(v)", "1024"), 1 / 1024),
    _Question("decimals", "trycast", _of("count(try_cast(v as integer))", "'1'", "'one'"), 1),
    _Question(
        "dates",
        "text_to_date digits_to_date",
        _of(f"count({_DAY})", "'2023-02-29'", "'20230229'", "'2024'", "'2024-02-29'", "'20240229'"),
        2,
    ),
    _Question(
        "dates",
        "days_after datediff",
        days_after(
            literal(date(2024, 2, 28)), f"date_diff('day', {literal(date(2023, 12, 31))}, {literal(date(2024, 1, 2))})"
        ),
        date(2024, 3, 1),
    ),
    _Question("time zones", "instant timetounix", f"epoch({_NOON})", 1719851415),
    _Question(
        "time zones",
        "local_time unixtotime",
        f"{local_time('to_timestamp(1719802800)', 'America/New_York')}::date",
        date(2024, 6, 30),
    ),
    _Question(
        "time zones",
        "start_of_hour minute second",
        _of("minute(max(v)) + second(max(v)) + minute(date_trunc('hour', max(v)))", "'2024-07-01 12:30:15'::timestamp"),
        45,
    ),
    _Question("text", "length strlen left", "10 * length(left('é😀a', 2)) + strlen('é')", 22),
    _Question("text", "like", _of(r"count_if(v like 'a\_')", r"'a\b'", r"'a\c'", "'a_'", r"'A\b'"), 2),
    _Question(
        "text", "joined_in_order dpipe", _of("array_to_string(list_sort(list(v)), ', ') || '.'", "'b'", "'a'"), "a, b."
    ),
    _Question("regexes", "regexplike", _matches(r"^\d.b$", "٣\rb", "1xb\n", "1\nb", "x1xb", "1xB"), 2),
    _Question("regexes", "regexplike", _matches(r"(?s)\w.\s", "- é\n -", "---"), 1),
    _Question("regexes", "regexpreplace", r"regexp_replace('Éa1B', '\p{Lu}', 'A', 'g')", "Aa1A"),
]


class Probe:
    """One statement asks all the questions, when a command first needs one. Only if it fails are they asked singly."""

    def __init__(self, *, lists_all: bool) -> None:
        """`lists_all` says that a construct without a question is refused too."""
        self._lock, self._lists_all = threading.Lock(), lists_all
        self._failed: Sequence[_Question] | None = None

    def admit(self, ask: Callable[[str], Rows], constructs: Set[str]) -> None:
        needed = constructs - _NEEDS_NONE
        if self._lists_all and (unknown := needed - {name for each in _QUESTIONS for name in each.constructs.split()}):
            raise Untranslatable(f"It needs `{min(unknown)}`, which is not proven on this warehouse.")
        for question in self.failed(ask) if needed else ():
            if used := needed & set(question.constructs.split()):
                raise Untranslatable(
                    f"It needs `{min(used)}`, and this warehouse fails layergate's probe of {question.topic} for that. "
                    "Say it in your own SQL, with expect_rows_to_satisfy or a dbt test."
                )

    def failed(self, ask: Callable[[str], Rows]) -> Sequence[_Question]:
        with self._lock:
            if self._failed is None:
                ask("select 1")  # a warehouse that is down has failed no question
                self._failed = _wrongly_answered(ask, _QUESTIONS)
            return self._failed


def _wrongly_answered(ask: Callable[[str], Rows], questions: Sequence[_Question]) -> list[_Question]:
    with suppress(QueryError):
        [answers] = ask(f"select {', '.join(f'{each.sql} as a{i}' for i, each in enumerate(questions))}")
        return [each for each, answer in zip(questions, answers, strict=True) if answer != each.answer]
    if len(questions) == 1:
        return list(questions)
    return [failed for each in questions for failed in _wrongly_answered(ask, [each])]
