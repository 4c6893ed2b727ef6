"""BigQuery."""

from typing import Any

from layergate.engines.generic.capabilities import Capabilities, Rows
from layergate.warehouse.columns import FLOATS


def _fetch(connections: Any, sql: str) -> Rows:
    return [tuple(row.values()) for row in connections.raw_execute(sql)[1]]


BIGQUERY = Capabilities(
    "That is written from its documentation and its adapter's source, and has not been run.",
    "bigquery",
    functions={
        "without_nan": "if(is_nan({0}), null, {0})",
        "isinf": "is_inf({})",
        "isfinite": "(not is_inf({0}) and not is_nan({0}))",
        "strlen": "byte_length({})",
        "regexpreplace": "regexp_replace({0}, {1}, {2})",
        "text_to_date": "safe.parse_date('%Y-%m-%d', left({}, 10))",
        "digits_to_date": "if(length({0}) = 8, safe.parse_date('%Y%m%d', {0}), null)",
        "days_after": "date_add({}, interval ({}) day)",
        "now": "current_timestamp()",
        "local_time": "datetime({}, {})",
        "instant": "timestamp({}, {})",
        "timetounix": "(unix_micros(timestamp({})) / 1e6)",
        "unixtotime": "timestamp_seconds(cast({} as int64))",
        "start_of_hour": "datetime_trunc({}, hour)",
        "minute": "extract(minute from {})",
        "second": "extract(second from {})",
        "joined_in_order": "string_agg({0}, ', ' order by {0})",
        "as_json": "to_json_string({})",
        "as_hex": "to_hex({})",
        "hash_of_row": "cast(farm_fingerprint(to_json_string(struct({}))) as bignumeric)",
    },
    casts={"INT128": "bignumeric", "DECIMAL": "bignumeric", "TIMESTAMPNTZ": "datetime"},
    finds_keys="format('%T', ({0}, 0)) in (select format('%T', ({1}, 0)) from {2})",
    grouped_as_text=FLOATS,
    fetch=_fetch,
    types={"INTEGER": "INT64", "FLOAT": "FLOAT64", "NUMERIC": "NUMERIC(38, 9)", "BIGNUMERIC": "DECIMAL(MAX)"},
    clone="create table {copy} clone {table}",
)
