"""`layergate ingest` from confluent-kafka's mock broker, which speaks Kafka's protocol on loopback."""

import base64
import json
import random

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from days import test_change_logs as logs

from ingesting import killed_and_rerun


@pytest.fixture
def broker(project):
    producer = Producer({"test.mock.num.brokers": 1, "enable.metrics.push": False, "log_level": 0})
    [server] = producer.list_topics(timeout=10).brokers.values()
    project.write("layergate.yml", {"connections": {"bus": f"kafka://{server.host}:{server.port}"}})

    def send(topic, *values, partition=0):
        for value in values:
            producer.produce(topic, json.dumps(value) if isinstance(value, dict) else value, partition=partition)
        assert producer.flush(30) == 0

    send.address = f"{server.host}:{server.port}"
    return send


def test_killed_at_random_moments_and_rerun_every_event_lands_once_with_its_place(project, broker):
    rng, sent, counts = random.Random(0), [], [0] * 3

    def change():
        for partition in range(3):
            events = [{"n": len(sent) + i} for i in range(rng.randrange(1, 1500))]
            sent.extend((event["n"], partition, counts[partition] + i) for i, event in enumerate(events))
            counts[partition] += len(events)
            broker("clicks", *events, partition=partition)

    change()
    project.new("clicks", "--from", "bus", "--format", "jsonl")
    assert killed_and_rerun(project, rng, project.root / "landing/clicks", change, rounds=6) >= 3
    project.build()
    assert project.table("ods_shop_clicks", "n, _kafka_partition, _kafka_offset") == sent
    group = Consumer({"bootstrap.servers": broker.address, "group.id": "layergate.shop.shop.clicks"})
    assert [one.offset for one in group.committed([TopicPartition("clicks", p) for p in range(3)], 10)] == counts
    group.close()

    (project.root / "landing/clicks/.ingest.db").unlink()  # then the group's offsets stand in
    broker("clicks", {"n": -1})
    assert "shop.clicks: 1 row in" in project.layergate("ingest").stdout


@pytest.mark.parametrize("write", [logs.canal, logs.debezium])
def test_a_change_log_gives_the_table_and_malformed_messages_are_set_aside(project, broker, write):
    rng = random.Random(1)
    days, states = logs.random_history(rng)
    nights = [
        [None if line == "null" else line for line in file.splitlines()] for file in logs.log_files(rng, days, write)
    ]
    broker("stock", *nights.pop(0))
    project.new("stock", "--from", "bus", "--format", write.__name__, "--key", "shop", "--key", "sku")
    malformed = [b'{"cut": ', b"\xff\xfe", b"[1]", b"{}", b'{"op": "?", "type": "?", "data": [1]}', b'{"a": "\\ud800"}']
    broker("stock", *malformed)
    said = project.layergate("ingest").stdout
    assert "6 malformed messages set aside" in said
    killed_and_rerun(
        project, rng, project.root / "landing/stock", lambda: broker("stock", *nights.pop(0), *nights.pop(0)), rounds=3
    )
    project.build()
    assert project.table("ods_shop_stock", "shop, sku, qty") == states[-1]
    [kept] = (project.root / "landing/stock").glob("*/_*.jsonl")
    assert f"set aside, in {kept.relative_to(project.root)}." in said
    assert said.count(kept.name) == 1
    assert [base64.b64decode(json.loads(line)["value_base64"]) for line in kept.read_text().splitlines()] == malformed


def test_messages_that_expired_unread_are_not_passed_over_in_silence(project, broker):
    broker("clicks", {"n": 1})
    project.new("clicks", "--from", "bus", "--format", "jsonl")
    for _ in range(12):  # the mock keeps the last 5 MB of a partition
        broker("clicks", {"n": 2, "padding": "x" * 600_000})
    done = project.layergate("ingest")
    assert (done.returncode, "messages have expired unread" in done.stderr) == (1, True)
    assert project.layergate("ingest", "--full").returncode == 0


def test_a_missing_extra_is_named(project, broker):
    done = project.layergate(
        "new", "shop", "t", "--files", "t", "--from", "bus", "--format", "jsonl", env={"TEST_HIDE": "confluent_kafka"}
    )
    assert (done.returncode, "layergate[kafka]" in done.stderr) == (2, True)
