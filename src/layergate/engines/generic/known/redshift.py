"""Redshift."""

from layergate.engines.generic.capabilities import Capabilities
from layergate.engines.generic.known.snowflake import posix


def _valid_date(text: str, form: str, digits: str) -> str:
    """`to_date` would take 29 February 2023 for 1 March."""
    parsed = f"to_date({text}, '{form}')"
    return f"case when {text} ~ '^{digits}$' then case when to_char({parsed}, '{form}') = {text} then {parsed} end end"


REDSHIFT = Capabilities(
    "That is written from its documentation and its adapter's source, and has not been run.",
    "redshift",
    functions={
        "without_nan": "nullif({}, 'NaN'::float8)",
        "isinf": "(abs({}) = 'Infinity'::float8)",
        "isfinite": "(abs({}) < 'Infinity'::float8)",  # NaN sorts above it
        "nullsafeeq": "coalesce({0} = {1}, {0} is null and {1} is null)",
        "nullsafeneq": "(not coalesce({0} = {1}, {0} is null and {1} is null))",
        "strlen": "octet_length({})",
        "regexpreplace": "regexp_replace({0}, {1}, {2})",
        "uuid": "row_number() over ()",
        "joined_in_order": "listagg({0}, ', ') within group (order by {0})",
        "text_to_date": _valid_date("left({0}, 10)", "YYYY-MM-DD", "[0-9]{{4}}-(0[1-9]|1[0-2])-[0-3][0-9]"),
        "digits_to_date": _valid_date("{0}", "YYYYMMDD", "[0-9]{{4}}(0[1-9]|1[0-2])[0-3][0-9]"),
        "days_after": "dateadd(day, ({1})::int, {0})::date",
        "now": "getdate()::timestamptz",
        "local_time": "timezone({1}, {0})",
        "instant": "timezone({1}, {0})",
        "timetounix": "date_part(epoch, {})",
        "unixtotime": "(timestamptz 'epoch' + ({}) * interval '1 second')",
        "start_of_hour": "date_trunc('hour', {})",
        "minute": "extract(minute from {})",
        "second": "extract(second from {})",
        "as_json": "json_serialize({})",
        "as_hex": "to_hex({})",
        "hash_of_row": "fnv_hash(json_serialize(array({})))::decimal(38, 0)",
    },
    casts={"INT128": "decimal(38, 0)", "TEXT": "varchar(max)"},
    regex=posix,
    types={"super": "JSON"},
    replaces_tables=False,
)
