"""Spark 4, and Databricks, which shares its SQL."""

from dataclasses import replace
from datetime import date, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from layergate.engines.generic.capabilities import Capabilities, Rows, by_cursor

_IN_UTC = "timestamp_ntz '1970-01-01' + make_dt_interval(0, 0, 0, unix_micros({0}) * 0.000001)"
_EXACT_JSON = (
    "map('ignoreNullFields', 'false', 'timeZone', 'UTC', 'timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSSXXX', "
    "'timestampNTZFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS')"
)


def _fetch(connections: Any, sql: str) -> Rows:
    """Thrift gives a date as text, and no driver tells an instant from a local time."""
    cursor = connections.add_select_query(sql)[1]
    rows, are_dates = cursor.fetchall(), [column[1] == "DATE_TYPE" for column in cursor.description]
    zones: list[tzinfo | None] = [None] * len(are_dates)
    if any(isinstance(value, datetime) for row in rows for value in row):
        [(name,)] = by_cursor(connections, "select current_timezone()")
        zone = (
            datetime.fromisoformat(f"2000-01-01T00:00{name}").tzinfo
            if name[0] in "+-" or name == "Z"
            else ZoneInfo(name)
        )
        zones = [
            zone if kind == "timestamp" else None for _, kind, _ in by_cursor(connections, f"describe query {sql}")
        ]
    return [tuple(map(_typed, row, are_dates, zones)) for row in rows]


def _typed(value: Any, is_date: bool, zone: tzinfo | None) -> Any:
    if value is None:
        return None
    return date.fromisoformat(value) if is_date else value.replace(tzinfo=zone) if zone else value


SPARK = Capabilities(
    "That is tested on Spark, with Hive tables in Parquet.",
    "spark",
    functions={
        "without_nan": "nanvl({0}, cast(null as float))",
        "isinf": "(abs({}) = double('inf'))",
        "isfinite": "(abs({}) < double('inf'))",  # NaN sorts above it
        "strlen": "octet_length({})",
        # A cast alone would take '2024' for a date.
        "text_to_date": "if({0} rlike '^[0-9]{{4}}-[0-9]+-[0-9]', try_cast({0} as date), null)",
        "digits_to_date": "if({0} rlike '^[0-9]{{8}}$', "
        "try_cast(overlay(overlay({0}, '-', 7, 0), '-', 5, 0) as date), null)",
        "days_after": "date_add({}, cast({} as int))",
        "now": "current_timestamp()",
        "local_time": f"convert_timezone('UTC', {{1}}, {_IN_UTC})",
        "instant": "cast(concat(cast({} as string), ' ', {}) as timestamp)",
        "timetounix": "(unix_micros(cast({} as timestamp)) * 0.000001)",
        "unixtotime": "timestamp_seconds({})",
        "start_of_hour": "timestampadd(hour, hour({0}), cast(cast({0} as date) as timestamp_ntz))",
        "regexpreplace": "regexp_replace({0}, {1}, {2})",
        "joined_in_order": "array_join(array_sort(collect_list({})), ', ')",
        "as_json": f"to_json({{}}, {_EXACT_JSON})",
        "as_hex": "hex({})",
        "hash_of_row": f"cast(xxhash64(to_json(struct({{}}), {_EXACT_JSON})) as decimal(38, 0))",
    },
    casts={"INT128": "decimal(38, 0)", "TIMESTAMP": "timestamp_ntz", "TIMESTAMPNTZ": "timestamp_ntz"},
    regex=lambda pattern: f"(?dU){pattern}",  # only \n ends a line, and classes cover Unicode
    string=lambda literal: literal.replace("${", r"\u0024{"),  # or Spark would paste a setting or a variable in
    fetch=_fetch,
    describe="describe query {}",
    types={r".*(\bmap<| collate ).*": "", r"(var)?char\(\d+\)": "string"},
    table_options="using parquet",
    replaces_tables=False,
    overwrites_partitions=True,
)

DATABRICKS = replace(
    SPARK,
    evidence="That is written from its documentation and its adapter's source, and has not been run.",
    dialect="databricks",
    fetch=by_cursor,
    table_options="tblproperties ('delta.columnMapping.mode' = 'name')",  # for names with spaces
    replaces_tables=True,
    clone="create table {copy} shallow clone {table}",
    overwrites_partitions=False,
)
