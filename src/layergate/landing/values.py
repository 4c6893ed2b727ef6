"""SQL that reads text as a declared type, and gives NULL unless the value fits exactly.

DuckDB's own casts would round 2.6 to 3, drop an offset or a time of day, and read 0x10 as 16.
"""

import re
from dataclasses import dataclass

from layergate.engine.columns import Column, Kind
from layergate.engine.sql import literal

_DATE = r"\d{4}-\d\d?-\d\d?"
_OFFSET = r" ?(Z|UTC|[+-]\d\d(:?\d\d)?)"
_TIMES_OF_DAY = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


@dataclass(frozen=True)
class Spelling:
    """How a file writes numbers and dates."""

    decimal_mark: str = "."
    thousands_mark: str | None = None
    date_format: str | None = None
    timezone: str = "UTC"


def tidied(text: str, column: Column, spelling: Spelling, nulls: list[str]) -> str:
    """The text that `exact` reads: NULL where the file means NULL, and numbers in SQL's spelling."""
    is_text = column.type in ("VARCHAR", "BLOB")
    value = text if is_text else f"nullif(trim({text}, {literal(' ' + chr(9) + chr(160))}), '')"
    if nulls:
        value = f"case when {value} not in ({', '.join(map(literal, nulls))}) then {value} end"
    if column.kind not in (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT, Kind.DOUBLE):
        return value
    if mark := spelling.thousands_mark:
        group = "[ \u00a0\u202f]" if mark == " " else f"[{mark}]"
        grouped = rf"[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+([{spelling.decimal_mark}]\d*)?"
        value = (
            f"case when {_is(value, grouped)} then regexp_replace({value}, {literal(group)}, '', 'g') else {value} end"
        )
    return f"translate({value}, ',.', '.,')" if spelling.decimal_mark == "," else value


def exact(text: str, column: Column, spelling: Spelling) -> str:
    cast = f"try_cast({text} as {column.type})"
    match column.kind:
        case Kind.INTEGER | Kind.DECIMAL:
            scale = int(size[1]) if (size := re.search(r",\s*(\d+)", column.type)) else 0
            plain = _is(text, rf"[+-]?(\d+(\.\d{{0,{scale}}}0*)?|\.\d{{0,{scale}}}0*)")
            exponent = f"{_is(text, NUMBER)} and {_digits(text)} = {_digits(f'{cast}::varchar')}"
            return f"case when {plain} then {cast} when {exponent} then {cast} end"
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
            local = f"timezone({literal(spelling.timezone)}, {_local(text, 'TIMESTAMP', spelling)})"
            return f"case when {zoned} then try_cast({with_seconds} as timestamptz) else {local} end"
    return text if column.type == "VARCHAR" else cast


def advice(column: Column, value: str, decimal_mark: str) -> str:
    """What to do about a value that does not fit."""
    if column.kind in (Kind.DATE, Kind.TIMESTAMP) and re.search(rf":\d\d[\d.]*{_OFFSET}$", value):
        return "Its UTC offset would be dropped. Declare the column as timestamptz."
    if column.kind in (Kind.DATE, Kind.TIMESTAMP, Kind.ZONED):
        return "Repair the file, or change the source's `date_format`, `nulls` or the column's `data_type`."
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
