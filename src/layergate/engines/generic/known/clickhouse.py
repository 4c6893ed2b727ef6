"""ClickHouse. A DateTime counts as a local time, unless its type names a zone."""

from datetime import UTC, datetime
from typing import Any

from layergate.engines.generic.capabilities import Capabilities, Rows


def _fetch(connections: Any, sql: str) -> Rows:
    """Without the setting, an alias of ours would hide a user's column of that name."""
    found = connections.get_thread_connection().handle.query(sql, settings={"prefer_column_name_to_alias": 1})
    are_zoned = ["'" in kind.name for kind in found.column_types] if hasattr(found, "column_types") else None
    return [tuple(map(_typed, row, are_zoned) if are_zoned else row) for row in found.result_set]


def _typed(value: Any, is_zoned: bool) -> Any:
    return value.replace(tzinfo=(value.tzinfo or UTC) if is_zoned else None) if isinstance(value, datetime) else value


def _valid_date(text: str) -> str:
    """It would take 29 February 2023 for 1 March."""
    return f"if(toString(toDate32OrNull({text})) = {text}, toDate32OrNull({text}), null)"


CLICKHOUSE = Capabilities(
    "That is tested on ClickHouse.",
    "clickhouse",
    functions={
        # An aggregate of no rows is otherwise 0, or 1970.
        **{name: f"{name}OrNull({{}})" for name in ("min", "max", "sum", "avg")},
        "logicaland": "minOrNull({})",
        "logicalor": "maxOrNull({})",
        "stddevsamp": "stddevSampStableOrNull(toFloat64({}))",
        "without_nan": "if(isNaN({0}), null, {0})",
        "isinf": "isInfinite({})",
        "isfinite": "isFinite({})",
        "nullsafeeq": "coalesce({0} = {1}, {0} is null and {1} is null)",
        "nullsafeneq": "(not coalesce({0} = {1}, {0} is null and {1} is null))",
        "strlen": "length({})",
        "left": "leftUTF8({}, {})",
        "regexpreplace": "replaceRegexpAll({0}, {1}, {2})",
        "joined_in_order": "arrayStringConcat(arraySort(groupArray({})), ', ')",
        "trycast": "accurateCastOrNull({}, toTypeName(cast(null as {})))",
        "text_to_date": _valid_date("left({0}, 10)"),
        "digits_to_date": _valid_date(r"concat(left({0}, 4), '-', substring({0}, 5, 2), '-', substring({0}, 7))"),
        "days_after": "addDays(toDate32({}), {})",
        "now": "now64(6, 'UTC')",
        "local_time": "toDateTime64(toString({}, {}), 6, 'UTC')",
        "instant": "toDateTime64(toString({}), 6, {})",
        "timetounix": "(toUnixTimestamp64Micro(toDateTime64({}, 6)) / 1e6)",
        "unixtotime": "toDateTime64({}, 6, 'UTC')",
        "start_of_hour": "toDateTime64(toStartOfHour({}), 6)",
        "as_json": "toJSONString({})",
        "hash_of_row": "toInt128(cityHash64(toString(tuple({}))))",
    },
    casts={
        "DATE": "Nullable(Date32)",
        "TIMESTAMPNTZ": "Nullable(DateTime64(6))",
        "TIMESTAMPTZ": "Nullable(DateTime64(6, 'UTC'))",
    },
    regex=lambda pattern: f"(?-s){pattern}",
    finds_keys="toString(tuple({0})) in (select toString(tuple({1})) from {2})",
    fetch=_fetch,
    describe="describe table ({})",
    types={
        r"LowCardinality\((.*)\)": r"\1",
        r"Nullable\((.*)\)": r"\1",
        r"DateTime(64)?\(.*'\)": "TIMESTAMP WITH TIME ZONE",
        r"DateTime(64\(\d\))?": "TIMESTAMP",
        r"Date32": "DATE",
        r"FixedString\(\d+\)": "String",
        r"Enum(?:8|16)(\(.*\))": r"ENUM\1",
    },
    table_options="engine = MergeTree order by tuple()",
    definition="select splitByString(' SETTINGS ', engine_full)[1] from system.tables "
    "where database = {} and name = {}",
    overwrites_partitions=True,
)
