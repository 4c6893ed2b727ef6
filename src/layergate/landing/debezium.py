"""Debezium's JSON messages, bare or with their schema. Only the schema says what a number or bytes stand for."""

import json
from base64 import b64encode
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from hashlib import md5
from string import digits
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from layergate.landing.arrays import Mask, changed, concat, each_distinct, evaluated, mask, matches, picked, query
from layergate.landing.codecs import codec
from layergate.landing.exact_json import as_json
from layergate.landing.lines import flagged, with_columns
from layergate.landing.members import Members, as_text
from layergate.landing.messages import KAFKA_KEYS, Messages, sortable, wanted
from layergate.landing.problems import LINE, PROBLEM, TEXT
from layergate.warehouse.sql import literal

_WORD = "__debezium_unavailable_value"
_BYTES = _WORD.encode()
_SCALARS = (_WORD, b64encode(_BYTES).decode(), _BYTES.hex())
_PLACEHOLDERS = (
    *_SCALARS,
    *([scalar] for scalar in (*_SCALARS, str(UUID(bytes=md5(_BYTES, usedforsecurity=False).digest(), version=3)))),
    list(_BYTES),  # an array of integers or dates
    {_WORD: _WORD},  # hstore, as a map and as JSON
    as_json({_WORD: _WORD}),
    "".join(f"\\x{byte:02X}" for byte in _BYTES),  # bytes, once their schema has decoded them
)
UNAVAILABLE = pa.array(map(as_json, _PLACEHOLDERS), pa.string())
"""What Debezium writes, by the column's type, for a large value that an update did not change."""
_NO_MESSAGE = "This is not a Debezium change message. Check the source's `format`."
_NO_ROWS = "which holds no table rows. Load it as `format: jsonl`, and work out the rows in a model."
_UNSUPPORTED = {
    "is_cloud_event": "This is a CloudEvents message. Set the connector's `value.converter` to JsonConverter.",
    "is_flattened": "This is a message flattened by ExtractNewRecordState. "
    "Load it as `format: jsonl`, with `is_delete`.",
    "connector = 'mongodb'": f"This is a message of Debezium's MongoDB connector, {_NO_ROWS}",
    "connector = 'cassandra'": f"This is a message of Debezium's Cassandra connector, {_NO_ROWS}",
    **{
        f"value_capture_type = '{kind}'": f"This is from a Spanner change stream of type {kind}, whose updates leave "
        "out the unchanged columns. Set its `value_capture_type` to NEW_ROW."
        for kind in ("OLD_AND_NEW_VALUES", "NEW_VALUES")
    },
    "op is null or op not in ('c', 'r', 'u', 'd', 't') or (op in ('c', 'r', 'u') and not has_after)": _NO_MESSAGE,
    "sent is null or (is_placed and t.stamp is null)": _NO_MESSAGE,
}
_HEADS = f"""select
    concat(coalesce(nullif("schema", ''), db), '.', "table") as origin,
    op = 't' as truncates,
    op = 'c' as inserts,
    op = 'd' as deletes,
    coalesce(op = 'r' or snapshot <> 'false', false) as is_snapshot,
    null::varchar as refusal,
    if(is_snapshot, null, place) as place,
    log,
    '' as lane,
    sent,
    -- Where there is no position or time, nothing else tells one reading of a row from the next.
    coalesce(stamp, if(is_snapshot and ltrim(sent, '0') = '', read_at, null)) as stamp,
    ts_ms as moment,
    null::varchar as key,
    case {" ".join(f"when {case} then {literal(problem)}" for case, problem in _UNSUPPORTED.items())} end as problem
from t"""


def parse_debezium(lines: pa.RecordBatch, found: Members, tables: Sequence[str]) -> Messages:
    is_wrapped = found.has("payload")
    payload = Members.of(pc.if_else(is_wrapped, found["payload"], lines[TEXT])) if is_wrapped.any() else found
    source, lacks_op = Members.of(payload["source"]), ~payload.has("op")
    images = {name: payload[name] for name in ("before", "after")}
    op, read_at = payload.texts("op", "ts_ms").values()
    heads = query(
        _HEADS,
        **source.texts("schema", "db", "table", "snapshot", "ts_ms", "connector", "value_capture_type"),
        **_place_in_log(source),
        op=op,
        read_at=read_at,
        has_after=mask(pc.starts_with(images["after"], '{"')),
        is_cloud_event=payload.has("specversion"),
        is_flattened=lacks_op & payload.has("__deleted", "__op"),
    )
    is_tombstone = is_wrapped & mask(found["payload"].is_null())
    is_heartbeat = payload.is_there & ~payload.any(~payload.named("ts_ms", *KAFKA_KEYS))
    is_other_event = lacks_op & payload.has("ddl", "tableChanges", "event_count")
    is_change = ~(is_tombstone | is_heartbeat | is_other_event | mask(pc.equal(op, "m")))  # m is a logical message
    heads = with_columns(heads, {LINE: lines[LINE], PROBLEM: lines[PROBLEM]})
    heads = flagged(heads, mask(payload["source"].is_valid()) & ~source.is_there, _NO_MESSAGE)
    heads = flagged(heads, is_change & mask(heads["problem"].is_valid()), heads["problem"])

    is_wanted = is_change & wanted(heads["origin"], tables) & mask(heads[PROBLEM].is_null())
    has_row = is_wanted & ~mask(heads["truncates"])
    before = Members.of(images["before"].fill_null("{}").filter(has_row))
    after = Members.of(pc.if_else(heads["deletes"], None, images["after"]).filter(has_row))
    if (is_left_out := mask(pc.is_in(after.values, UNAVAILABLE))).any():
        former = picked(before.values, after.places_in(before))
        is_known = is_left_out & mask(former.is_valid()) & ~mask(pc.is_in(former, UNAVAILABLE))
        after = replace(after, values=pc.if_else(is_known, former, after.values))

    owners, schemas = np.flatnonzero(has_row), found["schema"].dictionary_encode()
    numbers, types = np.asarray(schemas.indices.fill_null(-1)), []
    is_bad = ~before.is_there | ~(after.is_there | mask(heads["deletes"])[owners])
    for number, (stated, decoders) in enumerate(map(_read_schema, schemas.dictionary.to_pylist())):
        has_schema = numbers[owners] == number
        types.append(stated)
        is_bad |= has_schema & (decoders is None)
        for sql, names in (decoders or {}).items():
            before, fails_before = _decoded(before, has_schema, names, sql)
            after, fails_after = _decoded(after, has_schema, names, sql)
            is_bad |= fails_before | fails_after
    heads = flagged(heads, np.isin(np.arange(len(heads)), owners[is_bad]), _NO_MESSAGE)
    heads = with_columns(heads, {"types": picked(pa.array(types, pa.string()), numbers)})
    return Messages(heads, is_wanted, owners, before, after)


def _place_in_log(source: Members) -> dict[str, pa.Array]:
    """Only the stamp has MySQL's `row`, which restarts within a compressed transaction."""
    file, lsn = as_text(source["file"]), source["lsn"]
    sent, pos, row = map(sortable, source.texts("ts_ms", "pos", "row").values())
    name, server = (source[each].fill_null("null") for each in ("name", "server_id"))
    in_binlog, in_wal = matches(file, r"\d$"), matches(lsn, r"^-?\d")
    number = sortable(each_distinct(lambda file: file[len(file.rstrip(digits)) :], file))
    place = pc.if_else(in_binlog, concat(number, ":", pos), pc.if_else(in_wal, sortable(lsn), None))
    binlog = concat(",", server, ",", each_distinct(lambda file: as_json(file.rstrip(digits)), file))
    stamp = pc.if_else(in_binlog, concat(place, ":", row), place)
    log = concat("[", name, pc.if_else(in_binlog, binlog, ""), "]")
    return {"sent": sent, "place": place, "stamp": stamp, "log": log, "is_placed": in_binlog | in_wal}


def _decoded(image: Members, has_schema: Mask, names: list[str], sql: str) -> tuple[Members, Mask]:
    """Also returns the rows in which a value cannot be decoded."""
    is_encoded = has_schema[image.owners] & image.named(*names) & mask(pc.not_equal(image.values, as_json(_WORD)))
    values = changed(image.values, is_encoded, partial(evaluated, sql))
    return replace(image, values=values), image.any(is_encoded & mask(values.is_null()))


@lru_cache(maxsize=256)
def _read_schema(schema: str) -> tuple[str | None, dict[str, list[str]] | None]:
    """The columns' types, and the columns that each piece of SQL decodes. Those are None if it is no schema."""
    try:
        parts = (json.loads(schema) or {}).get("fields", [])
        codecs = {f["field"]: codec(f) for part in parts if part["field"] == "after" for f in part["fields"]}
    except (KeyError, TypeError, ValueError, AttributeError):
        return None, None
    decoders = defaultdict(list)
    for name, sql in ((name, sql) for name, (_, sql) in codecs.items() if sql):
        decoders[sql].append(name)
    return json.dumps({name: kind for name, (kind, _) in codecs.items()}) if codecs else None, decoders
