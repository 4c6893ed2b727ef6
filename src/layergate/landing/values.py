"""SQL that reads text as a declared type, and gives NULL unless the value fits exactly.

DuckDB's own casts would round 2.6 to 3, drop an offset or a time of day, and read 0x10 as 16.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from layergate.warehouse.columns import Column, Kind
from layergate.warehouse.sql import literal

_DATE = r"\d{4}-\d\d?-\d\d?"
_OFFSET = r" ?(Z|UTC|[+-]\d\d(:?\d\d)?)"
_TIMES_OF_DAY = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
NULL_SPELLINGS = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "Null", "None", "\\N", "NaN", "nan", "-"]
BLANKS = " \t\u00a0"
NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
CODE = r"[+-]?0\d.*|\+\d{7,}|\d+E\d+"
"""Identifiers that look like numbers, such as 007, +4712345678 and 1E5. As numbers they would be other values."""


@dataclass(frozen=True)
class Spelling:
    """How a file writes numbers and dates."""

    decimal_mark: str = "."
    thousands_mark: str | None = None
    date_format: str | None = None
    timezone: str = "UTC"
    nulls: Sequence[str] = ()
    zero_padded: bool = False


def conversion(text: str, column: Column, spelling: Spelling, suffix: object = "") -> tuple[str, str, str]:
    """Three steps, each for a SELECT around the one before. The last gives the value as `v<suffix>`.

    Most values are written plainly, and the first step casts those. Only the others become the tidied text `t<suffix>`
    and are read with care. A value does not fit where that text is not NULL and the value is.
    """
    q, t, v = (f"{step}{suffix}" for step in "qtv")
    return (
        f"{_plain(text, column, spelling)} as {q}",
        f"case when {q} is null then {_tidied(text, column, spelling)} end as {t}",
        f"case when {t} is null then {q} else {_exact(t, column, spelling)} end as {v}",
    )


def _plain(text: str, column: Column, spelling: Spelling) -> str:
    """The value, where it is written so that DuckDB's cast is exact or fails."""
    point, clock = f"[{spelling.decimal_mark}]", r"\d\d:\d\d:\d\d(\.\d{1,6})?"
    pattern = {
        Kind.INTEGER: r"0|-?[1-9]\d*",
        Kind.DECIMAL: rf"-?\d+({point}\d{{0,{_scale(column)}}})?",
        Kind.DOUBLE: rf"-?(\d{{1,15}}|\d{{1,8}}{point}\d{{1,9}}|\d{{1,3}}{point}\d{{1,14}})",
        Kind.BOOLEAN: "true|false",
        Kind.DATE: _DATE,
        Kind.TIMESTAMP: f"{_DATE}[ T]{clock}" if column.type in ("TIMESTAMP", "TIMESTAMP_NS") else None,
        Kind.ZONED: rf"{_DATE}[ T]{clock}(Z|[+-]\d\d(:\d\d)?)",
    }.get(column.kind)
    if column.type == "VARCHAR":
        return _tidied(text, column, spelling)
    if not pattern or spelling.thousands_mark == spelling.decimal_mark:
        return f"null::{column.type}"
    tests = [_is(text, pattern), *(f"{text} <> {literal(n)}" for n in spelling.nulls if re.fullmatch(pattern, n))]
    digits = f"replace({text}, ',', '.')" if spelling.decimal_mark == "," else text
    return f"case when {' and '.join(tests)} then try_cast({digits} as {column.type}) end"


def _tidied(text: str, column: Column, spelling: Spelling) -> str:
    """The text that `_exact` reads: NULL where the file means NULL, and numbers in SQL's spelling."""
    is_text = column.type in ("VARCHAR", "BLOB")
    value = text if is_text else f"nullif(trim({text}, {literal(BLANKS)}), '')"
    if spelling.nulls:
        value = f"case when {value} not in ({', '.join(map(literal, spelling.nulls))}) then {value} end"
    if column.kind not in (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT, Kind.DOUBLE):
        return value
    if mark := spelling.thousands_mark:
        group = "[ \u00a0\u202f]" if mark == " " else f"[{mark}]"
        grouped = rf"[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+([{spelling.decimal_mark}]\d*)?"
        value = (
            f"case when {_is(value, grouped)} then regexp_replace({value}, {literal(group)}, '', 'g') else {value} end"
        )
    return f"translate({value}, ',.', '.,')" if spelling.decimal_mark == "," else value


def _exact(text: str, column: Column, spelling: Spelling) -> str:
    cast = f"try_cast({text} as {column.type})"
    match column.kind:
        case Kind.INTEGER | Kind.DECIMAL:
            scale = _scale(column)
            plain = _is(text, rf"[+-]?(\d+(\.\d{{0,{scale}}}0*)?|\.\d{{0,{scale}}}0*)")
            exponent = f"{_is(text, NUMBER)} and {_digits(text)} = {_digits(f'{cast}::varchar')}"
            code = "false" if column.kind is Kind.DECIMAL or spelling.zero_padded else _is(text, CODE)
            return f"case when {code} then null when {plain} then {cast} when {exponent} then {cast} end"
        case Kind.FLOAT | Kind.DOUBLE:
            return _float(text, cast, *((15, 17) if column.kind is Kind.DOUBLE else (6, 9)))
        case Kind.BOOLEAN:
            return f"case when {_is(text, '(?i)true|false|t|f|yes|no|y|n|1|0')} then {cast} end"
        case Kind.TIME:
            return f"case when {_is(text, _time_of_day(6))} then {cast} end"
        case Kind.DATE:
            moment = _local(text, "TIMESTAMP", spelling)
            return f"case when {_is(text, _DATE)} then {cast} when {moment} = {moment}::date then {moment}::date end"
        case Kind.TIMESTAMP:
            return _local(text, column.type, spelling)
        case Kind.ZONED:
            zoned = _is(text, f"{_DATE}[ T]{_time_of_day(6)}{_OFFSET}")
            with_seconds = rf"regexp_replace({text}, '([ T]\d+:\d\d)(:[\d.]+)? ?([^\d: ].*)', '\1\2\3')"
            with_seconds = rf"regexp_replace(replace({with_seconds}, 'UTC', 'Z'), '([ T]\d+:\d\d)([Z+-])', '\1:00\2')"
            zone, clock = literal(spelling.timezone), _local(text, "TIMESTAMP", spelling)
            moment = f"timezone({zone}, {clock})"  # which moves a time that the clocks skip
            local = f"case when timezone({zone}, {moment}) = {clock} then {moment} end"
            return f"case when {zoned} then try_cast({with_seconds} as timestamptz) else {local} end"
    return text if column.type == "VARCHAR" else cast


def advice(column: Column, value: str, decimal_mark: str) -> str:
    """What to do about a value that does not fit."""
    if column.kind in (Kind.DATE, Kind.TIMESTAMP) and re.search(rf":\d\d[\d.]*{_OFFSET}$", value):
        return "Its UTC offset would be dropped. Declare the column as timestamptz."
    if column.kind is Kind.ZONED and re.fullmatch(f"{_DATE}[ T]{_time_of_day(6)}", value):
        return "If the clocks of the project's `timezone` skip this time, give it a UTC offset or repair the file."
    if column.kind in (Kind.DATE, Kind.TIMESTAMP, Kind.ZONED):
        return "Repair the file, or change the source's `date_format`, `nulls` or the column's `data_type`."
    if column.kind is Kind.INTEGER and re.fullmatch(CODE, value):
        return (
            "It looks like a code, which a number would change. Set the column's `data_type` to varchar, or, if it is "
            "a number after all, its `meta.zero_padded` to true."
        )
    if re.fullmatch(r"[+-]?\d[\d.,' \u00a0\u202f]*", value) and not re.fullmatch(
        rf"[+-]?\d+([{decimal_mark}]\d*)?", value
    ):
        return "Repair the file, or change the source's `decimal_mark` or `thousands_mark`."
    return "Repair the file, or change the column's `data_type` or the source's `nulls`."


def _float(text: str, cast: str, always: int, printed: int) -> str:
    """The type holds any number of `always` digits, and programs print its values with up to `printed`."""
    digits = _digits(text)
    short = f"length({text}) <= {always} and {_is(text, '[+-]?[0-9]+([.][0-9]*)?')}"
    in_range = f"{_is(text, NUMBER)} and isfinite({cast}) and ({cast} <> 0 or {digits} = '')"
    survives = f"{digits} = {_digits(f'{cast}::varchar')}"
    precise = f"length({digits}) <= if(contains({text}, '.'), {printed}, {always}) or {survives}"
    special = _is(text, "(?i)[+-]?(inf|infinity|nan)")
    return f"case when {short} then {cast} when ({in_range} and ({precise})) or {special} then {cast} end"


def _scale(column: Column) -> int:
    return int(size[1]) if (size := re.search(r",\s*(\d+)", column.type)) else 0


def _is(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def _digits(text: str) -> str:
    """A number's significant digits."""
    return f"trim(regexp_replace({text}, '[eE].*|[^0-9]', '', 'g'), '0')"


def _time_of_day(digits: int) -> str:
    return rf"\d\d?:\d\d(:\d\d(\.\d{{0,{digits}}}0*)?)?"


def _local(text: str, kind: str, spelling: Spelling) -> str:
    digits = {"TIMESTAMP_S": 0, "TIMESTAMP_MS": 3, "TIMESTAMP_NS": 9}.get(kind, 6)
    iso = f"when {_is(text, f'{_DATE}([ T]{_time_of_day(digits)})?')} then try_cast({text} as {kind})"
    if not spelling.date_format:
        return f"(case {iso} end)"
    suffixes = [""] if re.search("%-?[HI]", spelling.date_format) else _TIMES_OF_DAY
    parsed = f"try_strptime({text}, [{', '.join(literal(spelling.date_format + suffix) for suffix in suffixes)}])"
    # %Y would take 24 as the year 24, and strptime takes words such as "epoch" under any format.
    return f"(case {iso} when year({parsed}) >= 1000 and regexp_matches({text}, '\\d') then {parsed}::{kind} end)"
