"""Canal's flat JSON messages. They carry no log position, so only their times order those of two Kafka partitions."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from layergate.landing.arrays import concat, each_distinct, mask, picked, query
from layergate.landing.lines import flagged, with_columns
from layergate.landing.members import Members
from layergate.landing.messages import KAFKA_KEYS, Messages, decimal_type, sortable, wanted
from layergate.landing.problems import LINE, PROBLEM

_TYPES = {
    r"bigint.*unsigned.*|serial|bit.*": "hugeint",
    r"(tiny|small|medium|big)?int.*|year.*|bool.*": "bigint",
    r"(float|double|real).*": "double",
    r"date": "date",
    r"(datetime|timestamp).*": "timestamp",
    r"time(\(\d\))?": "time",
}
_NO_MESSAGE = "This is not a Canal change message. Check the source's `format`."
_HEADS = rf"""select
    concat("database", '.', "table") as origin,
    upper(type) in ('TRUNCATE', 'ERASE') as truncates, -- ERASE is DROP TABLE
    upper(type) = 'INSERT' as inserts,
    upper(type) = 'DELETE' as deletes,
    upper(type) in ('INSERT', 'UPDATE', 'DELETE') as has_rows,
    false as is_snapshot,
    if(upper(type) = 'ALTER' and regexp_matches(sql, '(?i)\b(truncate|drop|exchange)\s+partition\b'),
        'This removes a partition''s rows without naming them. Log their deletes instead.', null) as refusal,
    place,
    '[]' as log,
    -- Canal sends DDL to partition 0, so a truncate may have come another way even where the line does not say so.
    if({KAFKA_KEYS[0]} is null, if(truncates, 'ddl', 'rows'), try_cast({KAFKA_KEYS[0]} as int)::varchar) as lane,
    null::varchar as stamp,
    es as moment,
    sent,
    pkNames as key,
    type is null or (has_rows or truncates) and (sent is null or lane is null) as is_malformed
from t"""


def parse_canal(lines: pa.RecordBatch, found: Members, tables: Sequence[str]) -> Messages:
    named = found.texts("type", "database", "table", "es", "ts", "id", "sql", "pkNames", KAFKA_KEYS[0])
    es, ts, number = (sortable(named[name]) for name in ("es", "ts", "id"))
    heads = query(_HEADS, **named, place=concat(ts, ":", number, ":", es), sent=concat(es, ":", ts, ":", number))
    types = each_distinct(_types, found["mysqlType"])
    heads = with_columns(heads, {LINE: lines[LINE], PROBLEM: lines[PROBLEM], "types": types})
    has_rows, truncates, is_wanted = mask(heads["has_rows"]), mask(heads["truncates"]), wanted(heads["origin"], tables)
    data, old = (Members.of(pc.if_else(is_wanted, found[name], None), are_lists=True) for name in ("data", "old"))
    rows = Members.of(pc.if_else(has_rows[data.owners], data.values, None))
    is_malformed = (is_wanted & has_rows & ~data.is_there) | (has_rows & (old.sizes > 0) & (old.sizes != data.sizes))
    is_malformed |= (data.any(~rows.is_there) & ~truncates) | mask(heads["is_malformed"])
    heads = flagged(heads, is_malformed, _NO_MESSAGE)

    deletes = mask(heads["deletes"])[data.owners]
    former = Members.of(pc.if_else(deletes, "{}", picked(old.values, data.places_in(old))))
    before = _overlaid(rows.only(deletes | (former.sizes > 0)), former)
    is_wanted &= (has_rows | truncates | mask(heads["refusal"].is_valid())) & mask(heads[PROBLEM].is_null())
    return Messages(heads, is_wanted, data.owners, before, rows.only(~deletes))


def _overlaid(rows: Members, old: Members) -> Members:
    """`old` holds only the columns that changed."""
    places, is_new = rows.places_in(old), old.places_in(rows) < 0
    values = pc.if_else(places < 0, rows.values, picked(old.values, places))
    owners = np.append(rows.owners, old.owners[is_new])
    order = np.argsort(owners, kind="stable")
    keys = pa.concat_arrays([rows.keys.dictionary_decode(), old.keys.dictionary_decode().filter(is_new)])
    values = pa.concat_arrays([values, old.values.filter(is_new)])
    return replace(old, owners=owners[order], keys=keys.take(order).dictionary_encode(), values=values.take(order))


def _types(mysql_types: str) -> str | None:
    found = json.loads(mysql_types)
    return json.dumps({n: _warehouse_type(str(kind)) for n, kind in found.items()}) if isinstance(found, dict) else None


def _warehouse_type(mysql_type: str) -> str:
    name = mysql_type.lower().strip()
    if size := re.match(r"(?:decimal|numeric|dec|fixed)\b(?:\s*\(\s*(\d+)\s*(?:,\s*(\d+))?)?", name):
        return decimal_type(int(size[1] or 10), int(size[2] or 0))
    return next((ours for pattern, ours in _TYPES.items() if re.fullmatch(pattern, name)), "varchar")
