"""SQL that turns Debezium's numbers and bytes into the JSON of a plain value. Each reads the JSON `x`.

A value that is not of that kind gives NULL. A moment beyond the calendar, such as PostgreSQL's infinity, stays a
number, and so fails as a value of its column.
"""

import re
from typing import Any

from layergate.landing.messages import decimal_type

_NANOSECONDS = {"": 10**6, "Micro": 10**3, "Nano": 1}
_PLAIN = {"int": "bigint", "float": "double", "double": "double", "boolean": "boolean", "string": "varchar"}
_INTEGER = """if(regexp_full_match(x, '"?-?[0-9]+"?'), try_cast(trim(x, '"') as hugeint), null)"""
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
        return kind, (_time if kind == "time" else timestamp)(_NANOSECONDS[unit[1]])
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
    bits = "list_transform(string_split(bin(b), ''), lambda d, i: (if(i = 1, -1, 1) * d::int)::bignum)"
    long = f"list_reduce({bits}, lambda n, d: n + n + d)"
    return _let(
        "b", blob, f"case when octet_length(b) > 15 then {long}::varchar when b <> '' then ({short})::varchar end"
    )


def decimal(scale: object, value: str = "x") -> str:
    digits = f"lpad(ltrim(n, '-'), greatest(length(ltrim(n, '-')), {scale} + 1)::int, '0')"
    pointed = f"if(n[1] = '-', '-', '') || left({digits}, -({scale})) || '.' || right({digits}, {scale})"
    text = f"case when {scale} > 0 then {pointed} when n = '0' then n else n || repeat('0', -({scale})) end"
    return f"""if({value} ^@ '"', {_let("n", _signed(_BYTES.replace("x", value)), text)}, {value})"""


def timestamp(nanoseconds: int) -> str:
    fraction = "((n % 1000000000) + 1000000000) % 1000000000"
    whole = f"make_timestamp(((n - {fraction}) // 1000)::bigint)::varchar"
    return _moment(f"{_INTEGER} * {nanoseconds}", whole, fraction)


def _time(nanoseconds: int) -> str:
    """MySQL's TIME is also a duration."""
    parts = "if(n < 0, '-', ''), abs(n) // 3600000000000, abs(n) // 60000000000 % 60, abs(n) // 1000000000 % 60"
    return _moment(f"{_INTEGER} * {nanoseconds}", f"printf('%s%02d:%02d:%02d', {parts})", "abs(n) % 1000000000")


def _moment(nanoseconds: str, whole: str, fraction: str) -> str:
    text = f"to_json(rtrim(rtrim({whole} || printf('.%09d', {fraction}), '0'), '.'))::varchar"
    in_calendar = "n between -62135596800000000000 and 253402300799999999999"
    return _let("n", f"try({nanoseconds})", f"case when {in_calendar} then {text} when n is not null then x end")


DAY = _let(
    "n",
    _INTEGER,
    "case when n between -719162 and 2932896 then to_json(date '1970-01-01' + n::int) when n is not null then x end",
)
VARIABLE_SCALE = decimal("try_cast(x::json ->> 'scale' as smallint)", "(x::json -> 'value')::varchar")
