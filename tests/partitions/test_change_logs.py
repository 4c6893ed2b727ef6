"""Change logs, from `layergate new` to the current rows and the zipper."""

import csv
import json
import random
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pytest

from support import FORMATS, Project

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


def test_random_logs_agree_with_a_plain_replay_on_every_day_however_they_land(tmp_path):
    """Days land out of order, and each table also gets a wrong file that is corrected later."""
    project = Project.create(tmp_path / "shop")
    tables = {}
    for seed in range(10):
        rng, write = random.Random(seed), (canal, debezium)[seed % 2]
        days, states = random_history(rng)
        files = log_files(rng, days, write)
        order = rng.sample(range(DAYS), DAYS) if seed > 3 else list(range(DAYS))
        wrong = (rng.choice(order[:4]), rng.choice(log_files(rng, random_history(rng)[0], write)))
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
        project.build()

    merged = {table: project.table(table) for name in tables for table in (f"ods_shop_{name}", f"dwd_shop_{name}_zip")}
    for name, (states, _) in tables.items():
        assert project.table(f"ods_shop_{name}", "shop, sku, qty") == states[-1], name
        for day, state in enumerate(states):
            on_day = FIRST + timedelta(day)
            assert [row[:3] for row in merged[f"dwd_shop_{name}_zip"] if row[3] <= on_day < row[4]] == state, (
                name,
                day,
            )
    project.build("--full-refresh")
    assert {table: project.table(table) for table in merged} == merged


def test_a_truncate_empties_only_its_own_shard_and_an_unavailable_value_is_refused(project):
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
    project.land("stock/2024-01-03.jsonl", message("stock_2", "u", {"id": 2, "v": "__debezium_unavailable_value"}))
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
