"""The hashes that buffers store of a change log, and the reading of a schema that every message repeats."""

import json

import pytest

from layergate.landing.change_log import read_log
from layergate.landing.fields import Field, Layout
from layergate.landing.folder import list_files
from layergate.landing.problems import BadFile
from layergate.project.files import Files

FIELDS = [Field("id", "BIGINT"), Field("name"), Field("born", "DATE")]
BINLOG = {"db": "shop", "table": "people", "name": "s1", "server_id": 7, "file": "bin.000003", "pos": 154, "row": 1}
WAL = {"schema": "shop", "table": "people", "name": "s1", "lsn": 3400, "ts_ms": 1709251200000}
ANN, ANNE = {"id": 1, "name": "Ann's", "born": 19783}, {"id": 2, "name": "Änne", "born": None}


def schema(born="io.debezium.time.Date", **more):
    fields = [{"type": "int64", "field": "id"}, {"type": "string", "field": "name"}]
    fields.append({"type": "int32", "name": born, "field": "born"})
    return {"type": "struct", **more, "fields": [{"type": "struct", "fields": fields, "field": "after"}]}


def compact(message):
    return json.dumps(message, separators=(",", ":"))


def read(folder, kind, *lines):
    (folder / "log.jsonl").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    spec = Files(folder=".", format=kind, key=["id"], tables=["people"])
    [file] = list_files(folder, spec).files
    return [row for table in read_log(file, Layout(spec, FIELDS)) for row in table.to_pylist()]


def test_a_message_hashes_as_it_did_in_released_versions_so_that_its_redelivery_is_recognised(tmp_path):
    unchanged = ANN | {"name": "__debezium_unavailable_value"}
    debezium = [
        {"op": "r", "after": ANN, "source": WAL},
        {"op": "c", "after": ANN, "source": BINLOG},
        {"op": "u", "before": ANN, "after": ANNE, "source": BINLOG},
        {"op": "u", "before": None, "after": unchanged, "source": WAL},
        {"schema": schema(), "payload": {"op": "d", "before": ANN, "source": WAL}},
        {"op": "t", "source": WAL},
    ]
    canal = {"type": "UPDATE", "database": "shop", "table": "people", "es": 5, "ts": 6, "id": 7, "data": [ANN]}
    rows = read(tmp_path, "debezium", *map(compact, debezium))
    rows += read(tmp_path, "canal", compact(canal | {"old": [{"name": "An"}], "_kafka_partition": 2}))

    assert [(row["_change.digest"], (row["_change.position"] or "").partition("@")[2]) for row in rows] == [
        ("17ccac38268a53ca:!:ccc35bee", ""),
        ("1b93d381bcfc95bb:-:ccc35bee", "a9bf4431@"),
        ("13f8cff728f3551a:ccc35bee:-", "a9bf4431@"),
        ("13f8cff728f3551a:-:f735d36a", "a9bf4431@"),
        ('77ae65002d0224de:::["name"]', "ab8fb033@"),
        ("c44403f0e5dc6190:ccc35bee:-", "ab8fb033@"),
        ("f9fee1445f3dd3d4::-", "ab8fb033@"),
        ("c60c1ab67608a85f:1b48576b:e7c5ba84", "2e38e77b@2"),
    ]


@pytest.mark.parametrize("spell", [compact, json.dumps])
def test_each_message_is_read_by_its_own_schema_however_the_line_is_spaced(tmp_path, spell):
    payload = {"op": "c", "after": ANN, "source": WAL}
    schemas = [schema(), schema("plain"), schema(), schema(payload="a member of the schema"), None]

    rows = read(tmp_path, "debezium", *(spell({"schema": each, "payload": payload}) for each in schemas))

    assert [row["born"] for row in rows] == ["2024-03-01", "19783", "2024-03-01", "2024-03-01", "2024-03-01"]


@pytest.mark.parametrize("key", ["schema", "payload"])
def test_a_key_that_a_message_with_a_schema_gives_twice_is_refused(tmp_path, key):
    line = compact({"schema": schema(), "payload": {"op": "c", "after": ANN, "source": WAL}})

    with pytest.raises(BadFile, match="a key is given twice") as refusal:
        read(tmp_path, "debezium", line, f'{line[:-1]},"{key}":null}}')

    assert refusal.value.line == 2
