"""Change logs, from `layergate new` to the current rows and the zipper."""

import csv
import json
import os
import random
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache

import duckdb
import pytest

from layergate.landing.fields import Field, Layout
from layergate.landing.folder import list_files
from layergate.landing.loader import Arrival, Loader
from layergate.partitions.sql.calls import CallInput
from layergate.partitions.sql.keyed import Zipper
from layergate.project.files import Files
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.tree import as_text
from partitions.test_upgrade import old_release  # noqa: F401
from support import FORMATS, Project

pytestmark = pytest.mark.usefixtures("lean_dbt")
PLACEHOLDER = "__debezium_unavailable_value"
SAMPLES = FORMATS / "cdc"
TABLES = {"canal_products": "products2", "canal_many_tables": "product"}
KEYS = {"canal_same_instant": "k", "debezium_types": "_id", "canal_odd_column": "_id"}


def same(ours, expected):
    if ours is None or expected == "":
        return ours is None and expected == ""
    if isinstance(ours, bool | bytes):
        return (ours.hex() if isinstance(ours, bytes) else str(ours).lower()) == expected
    if isinstance(ours, date | time):
        return ours == type(ours).fromisoformat(expected)
    return Decimal(str(ours)) == Decimal(expected) if isinstance(ours, int | float | Decimal) else ours == expected


def test_a_log_of_each_kind_is_recognised_and_reaches_its_state(project):
    changes = [("INSERT", "c", 1, "a"), ("INSERT", "c", 2, "b"), ("UPDATE", "u", 1, "c"), ("DELETE", "d", 2, "b")]
    logs = {"canal": [], "debezium": []}
    for n, (canal, op, key, value) in enumerate(changes):
        row, at = {"id": key, "v": value}, 1_709_251_200_000 + 1000 * n
        logs["canal"].append(
            {
                "type": canal,
                "data": [row | {"id": str(key)}],
                "database": "d",
                "table": "t",
                "es": at,
                "ts": at,
                "id": n,
                "isDdl": False,
                "mysqlType": {"id": "int", "v": "varchar(9)"},
            }
        )
        source = {"connector": "postgresql", "table": "t", "ts_ms": at, "lsn": n + 1}
        logs["debezium"].append(
            {"op": op, "source": source, "before": None, "after": None} | {"before" if op == "d" else "after": row}
        )
    for kind, messages in logs.items():
        project.land(f"{kind}/2024-03-01.jsonl", lines(*messages))
        project.new(kind, "--key", "id")
    project.build()
    assert [project.table(f"ods_shop_{kind}", "id, v") for kind in logs] == [[(1, "c")]] * 2


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the sample logs are not here")
def test_every_sample_log_reaches_its_expected_state_and_the_keyless_delete_is_refused(project):
    names = sorted({file.name.split(".")[0] for file in SAMPLES.glob("*.jsonl")})
    assert len(names) == 18
    for name in names:
        for file in SAMPLES.glob(f"{name}.*jsonl"):
            project.land(f"{name}/{file.name}", file.read_bytes())
        key = KEYS.get(name, "_id" if "canal_evolution" in name else "id")
        table = ["--table", TABLES[name]] if name == "canal_many_tables" else []
        if "keyless" in name:  # it arrives after the table was set up
            project.land(f"{name}/{name}.jsonl", (SAMPLES / "debezium_pg_no_before.jsonl").read_bytes())
        project.new(name, "--key", key, *table)
    project.land(
        "debezium_pg_keyless_delete/debezium_pg_keyless_delete.jsonl",
        (SAMPLES / "debezium_pg_keyless_delete.jsonl").read_bytes(),
    )

    output = project.build(passes=False)

    assert re.search(r"keyless_delete.jsonl, line 16:\s+This delete names no row.*REPLICA IDENTITY", output)
    for name in (name for name in names if "keyless" not in name):
        with (SAMPLES / f"{name}.expected.csv").open(newline="", encoding="utf-8") as file:
            header, *expected = csv.reader(file)
        key = KEYS.get(name, "_id" if "canal_evolution" in name else "id")
        columns = ", ".join(f'"{column}"' for column in header)
        ours = project.rows(f"select {columns} from ods_shop_{name} order by {key}")
        wrong = [
            pair
            for row, wanted in zip(ours, expected, strict=True)
            for pair in zip(row, wanted, strict=True)
            if not same(*pair)
        ]
        assert wrong == [], name
    assert project.rows("select typeof(_fixed), typeof(_datetime6) from ods_shop_debezium_types") == [
        ("VARCHAR", "TIMESTAMP")
    ]


FIRST, DAYS = date(2024, 1, 1), 7
KEY_SPACE = [(shop, sku) for shop in (1, 2) for sku in ("a", "b", "c")]


def random_history(rng):
    """A database's life, as each day's events and its state at each day's end. An event is (before, after)."""
    state, days, states = {}, [], []
    for _ in range(DAYS):
        events = []
        for _ in range(rng.choice([1, 3, 6]) if not days else rng.choice([0, 1, 3, 6])):
            key, free = rng.choice(KEY_SPACE), [key for key in KEY_SPACE if key not in state]
            before = {"shop": key[0], "sku": key[1], "qty": state[key]} if key in state else None
            action = rng.choices(["update", "delete", "rekey", "truncate"], [6, 3, 2, 0.6])[0] if before else "update"
            if action == "truncate":
                state.clear()
                events.append((None, None))
                continue
            state.pop(key, None)
            key = rng.choice(free) if action == "rekey" and free else key
            after = None if action == "delete" else {"shop": key[0], "sku": key[1], "qty": rng.choice([1, 2, None])}
            state.update({key: after["qty"]} if after else {})
            events.append((before, after))
        days.append(events)
        states.append(sorted(((*key, qty) for key, qty in state.items()), key=lambda row: row[:2]))
    return days, states


def canal(before, after, number):
    message = {"database": "d", "table": "t", "es": 1000 * (number // 3), "id": number, "isDdl": False}
    if not before and not after:
        return [message | {"type": "TRUNCATE"}]
    row = {name: None if value is None else str(value) for name, value in (after or before).items()}
    old = [{n: None if v is None else str(v) for n, v in before.items() if after[n] != v}] if before and after else None
    kind = "DELETE" if not after else "UPDATE" if before else "INSERT"
    return [
        message
        | {"type": kind, "data": [row], "old": old, "mysqlType": {"shop": "int", "sku": "char(1)", "qty": "int"}}
    ]


def debezium(before, after, number):
    def message(op, before, after):
        return {"op": op, "before": before, "after": after, "source": {"db": "d", "table": "t", "lsn": number * 7}}

    if before and after and (before["shop"], before["sku"]) != (after["shop"], after["sku"]):
        return [message("d", before, None), None, message("c", None, after)]
    return [message("t" if not before and not after else "d" if not after else "u" if before else "c", before, after)]


def log_files(rng, days, write):
    """Each day's file, with some earlier messages delivered again."""
    sent, files = [], []
    for events in days:
        lines = []
        for before, after in events:
            sent.append(write(before, after, len(sent) + 1))
            lines += sent[-1] + (rng.choice(sent) if rng.random() < 0.3 else [])
        files.append("".join(json.dumps(line) + "\n" for line in lines))
    return files


class Connector:
    """Debezium on a server that fails over, takes snapshots and compresses transactions."""

    def __init__(self, rng, kind):
        self.rng, self.kind, self.state = rng, kind, {}
        self.place, self.clock, self.server = 5000, 1000, 1

    def day(self, events):
        rng, lines = self.rng, []
        for before, after in events:
            is_compressed = self.kind == "mysql" and bool(lines) and lines[-1]["op"] in "cud" and rng.random() < 0.5
            if not (is_compressed and (before or after)):
                self.place, self.clock = self.place + 10, self.clock + rng.choice([0, 1000])
                if rng.random() < 0.2:  # a failover, or a restore
                    self.place, self.clock = rng.randrange(self.place), self.clock + 1000
                    self.server += rng.choice([0, 1])
            self._apply(before, after)
            is_missed = after and not before and rng.random() < 0.2  # then only the snapshot has it
            lines += [] if is_missed else [self._placed(line) for line in debezium(before, after, 0) if line]
            if is_missed or rng.random() < 0.15:
                lines += self._snapshot()
        return lines

    def _apply(self, before, after):
        if before:
            del self.state[before["shop"], before["sku"]]
        elif not after:
            self.state.clear()
        self.state.update({(after["shop"], after["sku"]): after} if after else {})

    def _placed(self, line):
        if self.kind == "toast" and line["op"] == "u":
            is_unchanged = line["after"]["qty"] is not None and line["after"]["qty"] == line["before"]["qty"]
            line = line | {"before": None, "after": line["after"] | ({"qty": PLACEHOLDER} if is_unchanged else {})}
        return line | {"source": self._source(self.place)}

    def _snapshot(self):
        """An incremental one has no position, and any other stands ahead of the transactions that are still open."""
        self.clock += 1000
        source = self._source(self.rng.choice([None, self.place + 500]))
        return [{"op": "r", "before": None, "after": row, "source": source} for row in self.state.values()]

    def _source(self, place):
        binlog = {"server_id": self.server, "file": f"bin.{place // 100}" if place else "", "pos": (place or 0) % 100}
        return {"db": "d", "table": "t", "ts_ms": self.clock} | (binlog if self.kind == "mysql" else {"lsn": place})


def troubled_files(rng, days, kind):
    """Each day's file. The last few messages come again, as after a restart, and so do single ones."""
    connector, sent, files = Connector(rng, kind), [], []
    for events in days:
        lines = []
        for line in on_partitions(rng, events, len(sent)) if kind == "canal" else connector.day(events):
            sent.append(line)
            lines += [line, *(sent[-rng.randint(1, 5) :] if rng.random() < 0.2 else [])]
            again = rng.choice(sent)
            is_alone = kind != "mysql" or [each["source"] for each in sent].count(again["source"]) == 1
            lines += [again] if is_alone and rng.random() < 0.2 else []  # within a transaction it could be a new change
        files.append("".join(json.dumps(line) + "\n" for line in lines))
    return files


def on_partitions(rng, events, earlier):
    """Canal's messages, with rows spread by key and truncates on partition 0, in an order that Kafka could give."""
    partitions = {}
    for number, (before, after) in enumerate(events, start=earlier + 1):
        partition = (after or before or {"shop": 0})["shop"]
        [line] = canal(before, after, number)
        partitions.setdefault(partition, []).append(line | {"ts": number, "_kafka_partition": partition})
    turns = [partition for partition, lines in partitions.items() for _ in lines]
    return [partitions[partition].pop(0) for partition in rng.sample(turns, len(turns))]


def replayed(folder, files, kind, columns, key):
    """The zipper of a log with a file for each day, without dbt."""
    for day, content in enumerate(files):
        Project(folder).land(f"{FIRST + timedelta(day)}.jsonl", content)
    spec = Files(folder="landing", format=kind, tables=["t"], key=key)
    layout = Layout(spec, [Field(*column) for column in columns.items()])
    arrivals = [Arrival(file, file.day, 0, file.version()) for file in list_files(folder, spec).files]
    with duckdb.connect() as connection:
        warehouse = DuckDB(connection)
        loaded = Loader(warehouse, layout, "dt", "UTC").load(arrivals, lambda done: None)
        if loaded.problems:
            return loaded.problems[0].text
        return warehouse.rows(f"with changes as (select * exclude (_file) from {loaded.table}) {zipper_sql(*key)}")


@cache
def zipper_sql(*key):
    zipper = Zipper(input="changes", key=list(key))
    return f"from ({as_text(zipper.query(CallInput(zipper.all_rows)))}) order by all"


@pytest.mark.parametrize("kind", ["postgresql", "mysql", "canal"])
def test_snapshots_failovers_and_redeliveries_agree_with_a_plain_replay(tmp_path, kind):
    columns = {"shop": "BIGINT", "sku": "VARCHAR", "qty": "BIGINT"}
    for seed in range(int(os.environ.get("LOG_SEEDS", "10"))):
        rng = random.Random(seed)
        days, states = random_history(rng)
        files = troubled_files(rng, days, kind)
        versions = replayed(tmp_path, files, "canal" if kind == "canal" else "debezium", columns, ["shop", "sku"])
        for day, state in enumerate(states):
            assert [row[:3] for row in versions if row[3] <= FIRST + timedelta(day) < row[4]] == state, (seed, day)


def test_random_logs_agree_with_a_plain_replay_on_every_day_however_they_land(project):
    """Days land out of order, and each table also gets a wrong file that is corrected later."""
    tables = {}
    for seed in range(8):
        rng, kind = random.Random(seed), ("canal", "postgresql", "mysql", "toast")[seed % 4]
        days, states = random_history(rng)
        files, write = troubled_files(rng, days, kind), canal if kind == "canal" else debezium
        order = rng.sample(range(DAYS), DAYS) if seed > 3 else list(range(DAYS))
        wrong = (rng.choice(order[:4]), rng.choice(troubled_files(rng, random_history(rng)[0], kind)))
        deliveries = [(day, wrong[1] if day == wrong[0] else files[day]) for day in order]
        tables[f"t{seed}"] = (
            states,
            [deliveries[:2], deliveries[2:3], deliveries[3:6], [deliveries[6], (wrong[0], files[wrong[0]])]],
        )
        project.land(f"t{seed}/sample.jsonl", json.dumps(write(None, {"shop": 1, "sku": "a", "qty": 1}, 1)[0]))
        project.new(f"t{seed}", "--key", "shop", "--key", "sku", "--history")
        (project.root / f"landing/t{seed}/sample.jsonl").unlink()

    for night in range(4):
        for name, (_, nights) in tables.items():
            for day, content in nights[night]:
                project.land(f"{name}/{FIRST + timedelta(day)}.jsonl", content)
        done = project.dbt("build")  # an update can land before the day that has its unchanged value
        assert done.returncode == 0 or (night < 3 and "This update leaves out the value of `qty`" in done.output)

    merged = {table: project.table(table) for name in tables for table in (f"ods_shop_{name}", f"dwd_shop_{name}_zip")}
    for name, (states, _) in tables.items():
        assert project.table(f"ods_shop_{name}", "shop, sku, qty") == states[-1], name
        for day, state in enumerate(states):
            on_day = FIRST + timedelta(day)
            assert [row[:3] for row in merged[f"dwd_shop_{name}_zip"] if row[3] <= on_day < row[4]] == state, (
                name,
                day,
            )
    assert project.layergate("build", "--dry-run").stdout == "Every day is current.\n"
    project.build("--full-refresh")
    assert {table: project.table(table) for table in merged} == merged


def test_a_truncate_empties_only_its_own_shard_and_its_values_are_not_carried_forward(project):
    def message(table, op, after=None):
        return json.dumps({"op": op, "after": after, "source": {"db": "d", "table": table}}) + "\n"

    rows = message("stock_1", "c", {"id": 1, "v": "a"}) + message("stock_2", "c", {"id": 2, "v": "b"})
    project.land("stock/2024-01-01.jsonl", rows + message("stock_1", "t"))
    project.new("stock", "--key", "id")
    project.build()
    assert project.table("ods_shop_stock", "id, v") == [(2, "b")]

    project.land("stock/2024-01-02.jsonl", message("stock_3", "c", {"id": 3, "v": "c"}))  # a new shard
    project.build()
    assert project.table("ods_shop_stock", "id") == [(2,), (3,)]
    project.land("stock/2024-01-03.jsonl", message("stock_1", "u", {"id": 1, "v": PLACEHOLDER}))
    output = project.build(passes=False)
    assert "This update leaves out the value of `v`" in output
    assert "Completed with 1 error," in output


def test_change_files_can_flag_deletes_and_give_their_own_order(project):
    project.land("stock/2024-01-01.csv", "id,qty,op,at\n1,5,I,2024-01-01 10:00\n2,6,I,2024-01-01 10:00\n")
    project.land(
        "stock/2024-01-02.csv", "id,qty,op,at\n1,7,U,2024-01-02 12:00\n1,9,U,2024-01-02 11:00\n2,,D,2024-01-02 11:00\n"
    )
    project.new("stock", "--key", "id")
    project.edit("models/ods/shop/ods_shop_stock.sql", '["id"]', """["id"], is_delete="op = 'D'", order_by='"at"'""")
    project.build()
    assert project.table("ods_shop_stock", 'id, qty, "at"') == [(1, 7, datetime(2024, 1, 2, 12))]


def pg(op, v, lsn, ts, key=1, **source):
    row = {"id": key, "v": v}
    images = {"before": {"id": key}, "after": None} if op == "d" else {"before": None, "after": row}
    return {"op": op, **images, "source": {"db": "d", "table": "t", "lsn": lsn, "ts_ms": ts, **source}}


def my(was, v, file, pos, ts, row=0, server=1):
    source = {"db": "d", "table": "t", "file": file and f"bin.{file}", "pos": pos, "row": row, "ts_ms": ts}
    images = {"before": was and {"id": 1, "v": was}, "after": {"id": 1, "v": v}}
    return {"op": "u" if was else "c" if file else "r", **images, "source": source | {"server_id": server}}


def flat(kind, key, ts, partition=None, es=None):
    line = {"database": "d", "table": "t", "type": kind, "data": key and [{"id": str(key), "v": str(key)}]}
    return line | {"es": es or ts, "ts": ts, "id": 1} | ({} if partition is None else {"_kafka_partition": partition})


def lines(*messages):
    return "".join(json.dumps(message) + "\n" for message in messages)


A_TO_B, B_TO_A, B_TO_C = my("a", "b", 1, 9, 5), my("b", "a", 1, 9, 5), my("b", "c", 1, 9, 5)
ORDERS = {
    "an update that was open during the snapshot": ([pg("r", "a", 200, 9), pg("u", "b", 150, 5)], ["b"]),
    "a delete that was open during the snapshot": ([pg("r", "a", 200, 9), pg("d", None, 150, 5)], []),
    "an old snapshot marked as an insert": ([pg("c", "a", 200, 9, snapshot="true"), pg("u", "b", 150, 5)], ["b"]),
    "an incremental snapshot without an lsn": ([pg("u", "a", 200, 5), pg("r", "b", None, 9)], ["b"]),
    "an incremental snapshot without a file": ([my("a", "b", 3, 90, 5), my(None, "c", "", 0, 0)], ["c"]),
    "a snapshot row comes again": ([pg("r", "a", 200, 9), pg("u", "b", 150, 5), pg("r", "a", 200, 9)], ["b"]),
    "a failover in one second": ([my("a", "b", 7, 90, 5), my("b", "c", 2, 10, 5, server=2)], ["c"]),
    "a replica's copy of the old server's change": ([my("a", "b", 7, 90, 5), my("b", "c", 2, 10, 5)], ["c"]),
    "a redelivery after a failover": ([A_TO_B, my("b", "c", 0, 1, 6, server=2), A_TO_B], ["c"]),
    "a reset": ([pg("u", "a", 900, 5), pg("u", "b", 10, 6)], ["b"]),
    "a reset after a late message": ([pg("u", "a", 900, 5), pg("u", "b", 10, 4), pg("u", "c", 20, 6)], ["c"]),
    "a late message": ([pg("u", "b", 200, 6), pg("u", "a", 100, 5)], ["b"]),
    "a statement that waited for a lock": ([my("a", "b", 1, 10, 9), my("b", "c", 1, 20, 5)], ["c"]),
    "a compressed transaction": ([my("a", "b", 1, 9, 5, row=3), B_TO_C], ["c"]),
    "a compressed transaction repeats a change": ([A_TO_B, B_TO_A, A_TO_B], ["b"]),
    "part of a compressed transaction comes again": ([A_TO_B, B_TO_C, A_TO_B], ["c"]),
    "a redelivery has got halfway": ([my(None, "a", 1, 5, 4), A_TO_B, B_TO_C, my(None, "a", 1, 5, 4), A_TO_B], ["c"]),
    "a truncate is read first": (
        [flat("TRUNCATE", None, 2, 0), flat("INSERT", 1, 1, 1), flat("INSERT", 2, 3, 1)],
        ["2"],
    ),
    "a truncate is read last": (
        [flat("INSERT", 1, 1, 1), flat("INSERT", 2, 3, 1), flat("TRUNCATE", None, 2, 0)],
        ["2"],
    ),
    "the lines name no partition": ([flat("TRUNCATE", None, 2), flat("INSERT", 1, 1), flat("INSERT", 2, 3)], ["2"]),
    "a truncate that waited for a lock": ([flat("TRUNCATE", None, 9, 0, es=1), flat("INSERT", 1, 5, 1)], []),
    "a clock steps back within a partition": ([flat("INSERT", 1, 9, 1), flat("DELETE", 1, 5, 1)], []),
}


@pytest.mark.parametrize(("messages", "current"), ORDERS.values(), ids=ORDERS)
def test_a_change_is_applied_in_its_true_order_within_a_day_and_across_days(tmp_path, messages, current):
    kind = "canal" if "es" in messages[0] else "debezium"
    for files in ([lines(*messages)], [lines(message) for message in messages]):
        versions = replayed(tmp_path, files, kind, {"id": "BIGINT", "v": "VARCHAR"}, ["id"])
        assert [v for _, v, _, valid_to in versions if valid_to == date.max] == current


@pytest.mark.parametrize(
    ("messages", "says"),
    [
        ([flat("TRUNCATE", None, 1, 0), flat("INSERT", 1, 1, 1)], "their order is unknown"),
        ([{"op": "c", "after": "{}", "source": {"connector": "mongodb"}}], "MongoDB connector"),
        ([{"op": "i", "after": {}, "source": {"connector": "cassandra"}}], "Cassandra connector"),
        ([pg("u", "a", 1, 1, value_capture_type="OLD_AND_NEW_VALUES")], "Spanner"),
        ([{"id": 1, "__deleted": "false"}], "ExtractNewRecordState"),
        ([{"specversion": "1.0", "data": {}}], "CloudEvents"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(tmp_path, messages, says):
    kind = "canal" if "es" in messages[0] else "debezium"
    assert says in replayed(tmp_path, [lines(*messages)], kind, {"id": "BIGINT", "v": "VARCHAR"}, ["id"])


@pytest.mark.parametrize(
    ("kind", "values", "read"),
    [
        ("DECIMAL(38,2)", ["B9A=", "/w==", 1.5], [Decimal("20.00"), Decimal("-0.01"), Decimal("1.5")]),
        ("DECIMAL(38,2)", [{"scale": 1, "value": "B9A="}], [Decimal(200)]),
        ("DECIMAL(38,2)", ["1234", "B9A="], [Decimal("-26588.24"), Decimal(20)]),
        ("DECIMAL(38,2)", ["1234", "20.5"], [Decimal(1234), Decimal("20.5")]),
        ("DECIMAL(38,2)", ["1234"], "both as digits and as base64"),
        ("DATE", [20451, -1, "2024-03-01"], [date(2025, 12, 29), date(1969, 12, 31), date(2024, 3, 1)]),
        ("TIMESTAMP_MS", [1709251200000], [datetime(2024, 3, 1)]),
        ("TIMESTAMP", [1000000, 1709251200000000], [datetime(1970, 1, 1, 0, 0, 1), datetime(2024, 3, 1)]),
        ("TIMESTAMP", [1709251200000], "may be in a coarser unit"),
        ("TIMESTAMP_NS", [1709251200000000], "may be in a coarser unit"),
    ],
)
def test_without_a_schema_the_declared_type_decodes_a_value(tmp_path, kind, values, read):
    file = lines(*(pg("c", value, key, key, key) for key, value in enumerate(values)))
    found = replayed(tmp_path, [file], "debezium", {"id": "BIGINT", "v": kind}, ["id"])
    assert read in found if isinstance(read, str) else [row[1] for row in found] == read


def test_unchanged_bytes_under_a_schema_are_not_read_as_a_value(tmp_path):
    fields = [{"field": "id", "type": "int32"}, {"field": "v", "type": "bytes"}]
    values = ["AQ==", "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==", PLACEHOLDER]
    schema = {"fields": [{"field": "after", "fields": fields}]}
    file = lines(*({"schema": schema, "payload": pg("u", v, key, key, key)} for key, v in enumerate(values)))
    found = replayed(tmp_path, [file], "debezium", {"id": "BIGINT", "v": "BLOB"}, ["id"])
    assert [row[1] for row in found] == [b"\x01", None, None]


LARGE = {  # each column's value, and its placeholder
    "body": ("long", PLACEHOLDER),
    "picture": ("a picture", "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="),
    "tags": (["a"], [PLACEHOLDER]),
    "pages": (["AQ=="], ["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="]),
    "scores": ([1], list(PLACEHOLDER.encode())),
    "links": (["x"], ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]),
    "as_map": ({"k": "v"}, {PLACEHOLDER: PLACEHOLDER}),
    "as_json": ('{"k":"v"}', json.dumps({PLACEHOLDER: PLACEHOLDER}, separators=(",", ":"))),
}


def post(op, number, key=1, **values):
    row = {name: spellings[op == "u"] for name, spellings in LARGE.items()}
    row |= {"id": key, "n": number, "price": "B9A=", "born": 20451}
    return pg(op, None, number, number) | {"after": row | values}


def test_an_unchanged_value_is_carried_forward_through_a_transform_late_days_and_expiry(project):
    def bodies():
        return project.table("dwd_shop_posts_zip", "n, shouted")

    project.land("posts/2024-01-01.jsonl", lines(post("c", 1), post("u", 2)))
    said = " ".join(project.new("posts", "--key", "id", "--history").split())
    assert "`price` is declared as varchar, since the messages have no schema. If it is a decimal" in said
    assert "`born` is declared as bigint, since the messages have no schema. If it is a date" in said
    others = ", ".join(list(LARGE)[1:])
    changes = "{{ config(materialized='ephemeral') }} select id, n, dt, _change, upper(body) as shouted, " + others
    project.write("models/ods/shop/ods_shop_posts_changes.sql", changes + " from {{ ref('buffer_shop_posts') }}")
    third = project.land("posts/2024-01-03.jsonl", lines(post("u", 5), post("u", 2), post("c", 1)))
    assert "Dropped 2 redelivered messages." in project.build()
    assert bodies() == [(2, "LONG"), (5, "LONG")]
    [(picture, *documents)] = project.table("ods_shop_posts", others)  # PostgreSQL's driver parses JSON
    parsed = [json.loads(each) if isinstance(each, str) else each for each in documents]
    assert (picture, *parsed) == ("a picture", ["a"], ["AQ=="], [1], ["x"], {"k": "v"}, {"k": "v"})

    project.land("posts/2024-01-02.jsonl", lines(post("u", 3, body="late")))
    project.build()
    assert bodies() == [(2, "LONG"), (3, "LATE"), (5, "LATE")]

    archived = third.read_bytes()
    third.unlink()
    project.land("posts/2024-01-02.jsonl", lines(post("u", 3, body="corrected")))
    assert re.search(r"2024-01-03.jsonl, line 1:\s+This update.*this file is gone", project.build(passes=False))
    third.write_bytes(archived)
    project.edit("models/buffer/shop/buffer_shop_posts.yml", "lifecycle: forever", "lifecycle: 1d")
    project.build()
    assert project.layergate("expire").returncode == 0
    assert project.table("buffer_shop_posts", "min(dt)") == [(date(2024, 1, 3),)]
    project.land("posts/2024-01-03.jsonl", lines(post("u", 6)))
    project.land("posts/2024-01-04.jsonl", lines(post("u", 7)))
    project.build()
    assert bodies() == [(2, "LONG"), (3, "CORRECTED"), (6, "CORRECTED"), (7, "CORRECTED")]

    project.land("posts/2024-01-05.jsonl", lines(post("u", 8), post("u", 9, key=2)))
    assert re.search(r"05.jsonl, line 2:\s+This update leaves out.*no earlier value", project.build(passes=False))
    project.edit("models/buffer/shop/buffer_shop_posts.sql", "select *", "select distinct *")
    assert "only a buffer that selects `*`" in project.build(passes=False)


def test_changes_that_0_2_0_stored_work_beside_new_ones(tmp_path, old_release):  # noqa: F811
    project = Project(tmp_path / "shop")
    inserted, deleted = flat("INSERT", 1, 1), flat("DELETE", 1, 2)
    logs = {  # before and after the upgrade, and the rows at the end
        "pg": (
            [pg("r", "a", 200, 9), pg("c", "x", 210, 10, key=2), pg("u", "y", 220, 11, key=2)],
            [pg("u", "b", 150, 5), pg("c", "x", 210, 10, key=2), pg("u", PLACEHOLDER, 230, 12, key=2)],
            [(1, "b"), (2, "y")],
        ),
        "my": ([my(None, "a", 1, 5, 4), A_TO_B], [B_TO_C, my(None, "a", 1, 5, 4), A_TO_B], [(1, "c")]),
        "canal": ([inserted | {"isDdl": False}, deleted], [inserted], []),
    }
    old_release(Project(tmp_path), "layergate", "init", "shop")
    files = [project.land(f"{name}/2024-01-01.jsonl", lines(*log[0])) for name, log in logs.items()]
    for name in logs:
        old_release(project, "layergate", "new", "shop", name, "--files", f"landing/{name}", "--key", "id")
    old_release(project, "dbt", "build")
    files[0].unlink()
    assert project.layergate("init").returncode == 0
    assert " builds " not in project.build()

    for name, log in logs.items():
        project.land(f"{name}/2024-01-02.jsonl", lines(*log[1]))
    output = project.build()
    assert sorted(re.findall(r"Dropped (\d) redelivered", output)) == ["1", "1", "2"]
    assert {name: project.table(f"ods_shop_{name}", "id, v") for name in logs} == {n: log[2] for n, log in logs.items()}
