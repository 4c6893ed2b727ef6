"""Snowflake."""

import re

from layergate.engines.generic.capabilities import Capabilities
from layergate.warehouse.regex import spelled_out

_IN_UTC = "convert_timezone({1}, 'UTC', {0})"
_EPOCH = "'1970-01-01 00:00:00+00:00'::timestamp_tz"


def _char(code: int) -> str:
    return rf"\x{code:02x}" if code < 32 else re.escape(chr(code))


def posix(pattern: str) -> str:
    """Extended POSIX syntax has no Unicode classes, and no groups that do not capture."""
    return spelled_out(
        pattern, _char, {"(?:": "(", ".": r"(.|\n)" if pattern.startswith("(?s)") else ".", r"\A": "^", r"\z": "$"}
    )


SNOWFLAKE = Capabilities(
    "That is tested on an emulator only.",
    "snowflake",
    functions={
        "without_nan": "nullif({}, 'NaN'::float)",
        "isinf": "(abs({}) = 'inf'::float)",
        "isfinite": "(abs({}) < 'inf'::float)",  # NaN sorts above it
        "strlen": "octet_length({})",
        "regexplike": "(regexp_count({}, {}) > 0)",
        "regexpreplace": "regexp_replace({0}, {1}, {2})",
        "trycast": "try_cast(({})::varchar as {})",
        "text_to_date": "try_to_date(left({}, 10), 'YYYY-MM-DD')",
        "digits_to_date": "try_to_date({}, 'YYYYMMDD')",
        "days_after": "dateadd(day, {1}, {0})::date",
        "now": "current_timestamp()",
        "local_time": "convert_timezone({1}, {0})::timestamp_ntz",
        "instant": f"dateadd(microsecond, date_part(epoch_microsecond, {_IN_UTC}), {_EPOCH})",
        "timetounix": "(date_part(epoch_microsecond, {}) / 1000000)",
        "unixtotime": f"dateadd(second, ({{}})::bigint, {_EPOCH})",
        "start_of_hour": "date_trunc('hour', {})",
        "joined_in_order": "listagg({0}, ', ') within group (order by {0})",
        "as_json": "to_json({})",
        "as_hex": "hex_encode({})",
        "hash_of_row": "hash({})",
    },
    casts={"INT128": "number(38, 0)"},
    regex=posix,
    escapes_like=False,
    types={
        r"(?i)(NUMBER|numeric|decimal)\(38, ?0\)": "BIGINT",
        r"(?i)FLOAT": "DOUBLE",
        r"(?i)TIMESTAMP_L?TZ.*": "TIMESTAMP WITH TIME ZONE",
        r"(?i)VARIANT|ARRAY|OBJECT": "JSON",
    },
    clone="create transient table {copy} clone {table}",
)
