"""SQL that turns Debezium's numbers and bytes into the JSON of a plain value. Each reads the JSON `x`.

A value that is not of that kind gives NULL. A moment beyond the calendar, such as PostgreSQL's infinity, stays a
number, and so fails as a value of its column.
"""

import re
from typing import Any

from layergate.landing.messages import decimal_type

_DIGITS = {"": 3, "Micro": 6, "Nano": 9}
_PLAIN = {"int": "bigint", "float": "double", "double": "double", "boolean": "boolean", "string": "varchar"}
_BYTES = "try(from_base64(x::json ->> '$'))"


def codec(field: dict[str, Any]) -> tuple[str | None, str | None]:
    """The warehouse type of a field of a schema, and the SQL that decodes it, if it needs any."""
    name, parameters = field.get("name", "").rpartition(".")[2], field.get("parameters") or {}
    if name == "Decimal":
        scale = int(parameters["scale"])
        return decimal_type(int(parameters.get("connect.decimal.precision", 38)), scale), decimal(scale)
    if name == "VariableScaleDecimal":
        return None, VARIABLE_SCALE
    if name == "Date":
        return "date", DAY
    if unit := re.fullmatch(r"(Micro|Nano|)(Timestamp|Time)", name):
        kind = "timestamp_ns" if unit[0] == "NanoTimestamp" else unit[2].lower()
        return kind, (_time if kind == "time" else timestamp)(_DIGITS[unit[1]])
    if name == "Bits":  # the lowest byte comes first
        turned = (
            f"unhex(list_aggregate(list_reverse(regexp_extract_all(hex({_BYTES}) || '00', '..')), 'string_agg', ''))"
        )
        return "hugeint", f"to_json({_signed(turned)})"
    if field["type"] == "bytes":
        return "blob", rf"to_json(regexp_replace(hex({_BYTES}), '..', '\\x\0', 'g'))"
    return "timestamptz" if name == "ZonedTimestamp" else _PLAIN.get(field["type"].rstrip("0123456789"), "json"), None


def _let(name: str, value: str, result: str) -> str:
    return f"list_transform([{value}], lambda {name}: {result})[1]"


def _signed(blob: str) -> str:
    """The digits of a big-endian integer in two's complement."""
    short = "b::bit::hugeint - (get_bit(b::bit, 0)::hugeint << 8 * octet_length(b))"
    bits = "list_transform(string_split(b::bit::varchar, ''), lambda d, i: (if(i = 1, -1, 1) * d::int)::bignum)"
    long = f"list_reduce({bits}, lambda n, d: n + n + d)"
    return _let(
        "b", blob, f"case when octet_length(b) > 15 then {long}::varchar when b <> '' then ({short})::varchar end"
    )


def decimal(scale: object, value: str = "x") -> str:
    digits = f"lpad(ltrim(n, '-'), greatest(length(ltrim(n, '-')), {scale} + 1)::int, '0')"
    pointed = f"if(n[1] = '-', '-', '') || left({digits}, -({scale})) || '.' || right({digits}, {scale})"
    text = f"case when {scale} > 0 then {pointed} when n = '0' then n else n || repeat('0', -({scale})) end"
    return f"""if({value} ^@ '"', {_let("n", _signed(_BYTES.replace("x", value)), text)}, {value})"""


def timestamp(digits: int) -> str:
    """`digits` is 3 for milliseconds, 6 for microseconds and 9 for nanoseconds."""
    fraction = f"(n % {10**digits} + {10**digits}) % {10**digits}"
    whole = f"make_timestamp((n - {fraction}) // {10**digits} * 1000000)::varchar"
    return _moment(_with_fraction(whole, fraction, digits), f"n // {10**digits} between -62135596799 and 253402300799")


def _time(digits: int) -> str:
    """MySQL's TIME is also a duration."""
    seconds = f"(abs(n) // {10**digits})"
    parts = f"if(n < 0, '-', ''), {seconds} // 3600, {seconds} // 60 % 60, {seconds} % 60"
    return _moment(
        _with_fraction(f"printf('%s%02d:%02d:%02d', {parts})", f"abs(n) % {10**digits}", digits), "n > -9e18"
    )


def _with_fraction(whole: str, fraction: str, digits: int) -> str:
    return f"rtrim(rtrim({whole} || '.' || lpad(({fraction})::varchar, {digits}, '0'), '0'), '.')"


def _moment(text: str, is_in_calendar: str) -> str:
    moment = _let("n", """try_cast(trim(x, '"') as bigint)""", f"""if({is_in_calendar}, '"' || {text} || '"', x)""")
    return f"""if(regexp_full_match(x, '"?-?[0-9]+"?'), {moment}, null)"""


DAY = _moment("(date '1970-01-01' + n::int)", "n between -719162 and 2932896")
VARIABLE_SCALE = decimal("try_cast(x::json ->> 'scale' as smallint)", "(x::json -> 'value')::varchar")
