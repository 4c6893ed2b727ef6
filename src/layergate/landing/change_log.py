"""Turns a change log into rows: at most one for each key of each message, to upsert or to delete."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from layergate.landing import digests
from layergate.landing.arrays import Mask, Numbers, concat, in_threads, listed, mask, picked, query
from layergate.landing.canal import parse_canal
from layergate.landing.debezium import UNAVAILABLE, parse_debezium
from layergate.landing.exact_json import as_json
from layergate.landing.fields import Layout
from layergate.landing.folder import LandedFile
from layergate.landing.json_lines import declared_places
from layergate.landing.lines import read_lines, refuse
from layergate.landing.members import Members, as_text, objects
from layergate.landing.messages import KAFKA_KEYS, Messages
from layergate.landing.problems import LINE, PROBLEM, BadFile
from layergate.landing.schemaless import Decoder
from layergate.project.files import Files

KEYLESS = (
    "This delete names no row: its `before` lacks the key. On PostgreSQL, give the table a primary key or set its "
    "REPLICA IDENTITY to FULL. Then fill in the key on this line."
)
_TIED = (
    "This truncate has the same `es`, `ts` and `id` as a change on another partition, so their order is unknown. Move "
    f"this line to its true place, and remove its `{KAFKA_KEYS[0]}`. To keep it from happening again, set "
    "canal.instance.get.ddl.isolation to true."
)
_NO_ROW, _UNKNOWN, _NEVER = "-", "", "!"
"""In place of the hash of a row before or after a change. No row hashes to `_NEVER`."""


def parse(spec: Files, lines: pa.RecordBatch) -> Messages:
    return (parse_canal if spec.format == "canal" else parse_debezium)(*objects(lines), spec.tables)


def messages(file: LandedFile, spec: Files) -> Iterator[Messages]:
    return in_threads(partial(_whole, spec), read_lines(file, spec.encoding))


def read_log(file: LandedFile, layout: Layout) -> Iterator[pa.RecordBatch]:
    spec, lanes = layout.spec, []
    decode = Decoder(layout, lambda: (side for each in messages(file, spec) for side in (each.before, each.after)))

    def read(lines: pa.RecordBatch) -> pa.RecordBatch:
        found = _whole(spec, lines)
        on_partitions = found.is_wanted & mask(pc.ascii_is_decimal(found.heads["lane"]))
        lanes.append(found.heads.select([LINE, "origin", "place", "lane", "truncates"]).filter(on_partitions))
        return _rows(found, layout, decode)

    yield from in_threads(read, read_lines(file, spec.encoding))
    if any(mask(part["truncates"]).any() for part in lanes):
        ties = """select min(a."_change.line") from t a join t b using (origin, place)
            where a.truncates and not b.truncates and a.lane <> b.lane"""
        table = pa.Table.from_batches(lanes)
        if line := query(ties, **{name: table[name] for name in table.column_names})[0][0].as_py():
            raise BadFile(_TIED, line)


def _whole(spec: Files, lines: pa.RecordBatch) -> Messages:
    found = parse(spec, lines)
    refuse(found.heads[PROBLEM], found.heads[LINE])
    return found


@dataclass(frozen=True)
class _Side:
    """The changed rows before or after, under their declared names."""

    columns: dict[str, pa.Array]
    key: pa.Array
    """It is unique to a key within a message."""
    left_out: pa.Array
    """A JSON list of the columns whose values the message leaves out, or NULL."""
    state: pa.Array
    """The row's hash, where it is known."""


def _rows(found: Messages, layout: Layout, decode: Decoder) -> pa.RecordBatch:
    heads, owners = found.heads, found.owners
    refuse(pc.if_else(found.is_wanted, heads["refusal"], None), heads[LINE])
    old, new = (_side(found, image, layout, decode) for image in (found.before, found.after))
    is_keyed, has_after = np.asarray(_have(old, layout.key).all(axis=0)), found.after.is_there
    refuse(pc.if_else(found.before.is_there & ~is_keyed & ~has_after, KEYLESS, None), heads[LINE].take(owners))
    has_values = _have(old, [name for name in old.columns if name not in layout.key]).any(axis=0)
    was = pc.if_else(has_values, old.state, _UNKNOWN)

    # A key is deleted unless another row has taken it, as in `update t set id = id + 1`.
    keys = pa.concat_arrays([old.key, new.key]).dictionary_encode()
    old_keys, new_keys = np.split(np.asarray(keys.indices), 2)
    last_old, last_new = _last(old_keys, is_keyed), _last(new_keys, has_after)
    upserts = np.sort(last_new[last_new >= 0])
    deletes = np.sort(last_old[(last_old >= 0) & (last_new < 0)])
    lists_all = mask(heads["inserts"]) | (np.bincount(owners[is_keyed], minlength=len(heads)) > 0)
    unlisted = pc.if_else(lists_all[owners], _NO_ROW, _UNKNOWN)
    start = pc.coalesce(picked(was, last_old[new_keys]), unlisted)
    start = pc.if_else(heads["is_snapshot"].take(owners), _NEVER, start)
    end = pc.coalesce(concat(f"{_UNKNOWN}:", new.left_out), new.state)

    truncates = np.flatnonzero(found.is_wanted & mask(heads["truncates"]))
    of = np.concatenate([owners[deletes], owners[upserts], truncates])
    order = np.argsort(of, kind="stable")

    def column(deleted: pa.Array, upserted: pa.Array, truncated: str | None) -> pa.Array:
        parts = [deleted.take(deletes), upserted.take(upserts), pa.array([truncated] * len(truncates), pa.string())]
        return pa.concat_arrays(parts).take(order)

    states = column(concat(was, f":{_NO_ROW}"), concat(start, ":", end), f"{_UNKNOWN}:{_NO_ROW}")
    position = concat(heads["place"], "@", digests.of_logs(heads["log"]), "@", heads["lane"])
    of_message = {"_row": heads[LINE], LINE: heads[LINE], "_change.position": position}
    of_message |= {"_change.sent": heads["sent"], "_change.origin": heads["origin"]}
    return pa.record_batch(
        {name: column(old.columns[name], new.columns[name], None) for name in new.columns}
        | {name: values.take(of[order]) for name, values in of_message.items()}
        | {
            "_change.op": column(pa.repeat("delete", len(owners)), pa.repeat("upsert", len(owners)), "truncate"),
            "_change.digest": concat(digests.of_messages(found).take(of[order]), ":", states),
        }
    )


def _side(found: Messages, image: Members, layout: Layout, decode: Decoder) -> _Side:
    lines, is_debezium = np.asarray(found.heads[LINE])[found.owners], layout.spec.format == "debezium"
    places, twice = declared_places(image, layout)
    refuse(twice, lines)
    layout.undeclared.update(name for name in image.names if not layout.field(name))
    lacks_a_column = (places[[layout.is_needed(field) for field in layout.fields]] < 0).any(axis=0) & image.is_there
    for row in np.flatnonzero(lacks_a_column)[:1] if image is found.after else ():
        layout.match(image.keys.filter(image.owners == row).to_pylist(), int(lines[row]))

    is_left_out = mask(pc.is_in(image.values, UNAVAILABLE)) & is_debezium
    values, is_bare = pc.if_else(is_left_out, None, image.values), mask(found.heads["types"].is_null())[found.owners]
    columns = {}
    for field, place in zip(layout.fields, places, strict=True):
        column = picked(values, place)
        columns[field.name] = as_text(decode(field, column, is_bare, lines) if is_debezium else column)

    names = pa.array([field and as_json(field.name) for field in map(layout.field, image.names)], pa.string())
    is_left_out &= mask(names.is_valid())[image.codes]
    left_out = listed(names.take(image.codes[is_left_out]), image.owners[is_left_out], len(lines), ",")
    is_partial = image.any(is_left_out)
    is_hashed = (image.sizes > 0) & ~is_partial
    state = pa.repeat(_UNKNOWN, len(lines))
    if is_hashed.any():
        present = {field.name: place[is_hashed] >= 0 for field, place in zip(layout.fields, places, strict=True)}
        hashes = digests.of_rows({name: column.filter(is_hashed) for name, column in columns.items()}, present)
        state = pc.replace_with_mask(state, is_hashed, hashes)
    key = concat(pa.array(found.owners).cast(pa.string()), *(digests.printed(columns[name]) for name in layout.key))
    return _Side(columns, key, pc.if_else(is_partial, concat("[", left_out, "]"), None), state)


def _have(side: _Side, names: list[str]) -> Mask:
    return np.array([mask(side.columns[name].is_valid()) for name in names], bool).reshape(len(names), len(side.key))


def _last(keys: Numbers, counts: Mask) -> Numbers:
    """For each key's number, the last row that has it and counts, or -1. Each row has up to two keys."""
    last = np.full(2 * len(keys), -1)
    np.maximum.at(last, keys[counts], np.flatnonzero(counts))
    return last
