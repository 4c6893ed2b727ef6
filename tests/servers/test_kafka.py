"""`layergate ingest` from confluent-kafka's mock broker, which speaks Kafka's protocol on loopback."""

import base64
import json
import random
from uuid import uuid4

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from ingesting import as_written_by_0_2_0, fetcher, killed_and_rerun
from layergate.errors import UserError
from partitions import test_change_logs as logs

AVRO = b"\x00\x00\x00\x00\x07\x02\x06abc"  # a schema registry's header, then the record (1, "abc")


def mock_broker(project):
    """Returns a function that sends messages to it."""
    producer = Producer({"test.mock.num.brokers": 1, "enable.metrics.push": False, "log_level": 0})
    [server] = producer.list_topics(timeout=10).brokers.values()
    project.write("layergate.yml", {"connections": {"bus": f"kafka://{server.host}:{server.port}"}})

    def send(topic, *values, partition=0):
        for value in values:
            producer.produce(topic, json.dumps(value) if isinstance(value, dict) else value, partition=partition)
        assert producer.flush(30) == 0

    send.address = f"{server.host}:{server.port}"
    return send


@pytest.fixture
def broker(project):
    return mock_broker(project)


def clicks(project, broker):
    return fetcher(project, f"kafka://{broker.address}", key=(), kind="jsonl", topic="clicks")


def open_transaction(broker, *events):
    """Returns a function that commits it. That writes its marker, which takes up an offset."""
    settings = {"transactional.id": uuid4().hex, "enable.metrics.push": False, "log_level": 0}
    producer = Producer(settings | {"bootstrap.servers": broker.address})
    producer.init_transactions(10)
    producer.begin_transaction()
    for event in events:
        producer.produce("clicks", json.dumps(event), partition=0)
    assert producer.flush(30) == 0
    return lambda: producer.commit_transaction(10)


def numbers(project):
    files = sorted(project.root.glob("landing/orders/*/[0-9]*.jsonl"))
    return [json.loads(line)["n"] for file in files for line in file.read_text().splitlines()]


def events(*numbers):
    return [{"n": n} for n in numbers]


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


@pytest.mark.parametrize(
    ("again", "is_upgraded"),
    [
        pytest.param([1, 2, 3, 4, 5], False, id="it starts with the same values"),
        pytest.param([11, 12, 13, 14, 15], True, id="0.2.0 read the old one"),
        pytest.param([11], False, id="it is shorter"),
    ],
)
def test_a_recreated_topic_is_refused_and_then_read_whole(project, broker, again, is_upgraded):
    broker("clicks", *events(1, 2))
    broker("clicks", *events(0), partition=1)
    clicks(project, broker)()
    if is_upgraded:
        as_written_by_0_2_0(project.root / "landing/orders")
    recreated = mock_broker(project)
    recreated("clicks", *events(*again))
    recreated("clicks", *events(20, 21), partition=1)
    with pytest.raises(UserError, match=r"Partition 0 .* the topic is a new one"):
        clicks(project, recreated)()
    clicks(project, recreated)(full=True)
    assert sorted(numbers(project)[3:]) == [*again, 20, 21]
    assert clicks(project, recreated)().files == []


def test_a_recreated_topic_is_refused_where_a_marker_has_the_last_offset_read(project, broker):
    broker("clicks", *events(1, 2))
    clicks(project, broker)()
    recreated = mock_broker(project)
    open_transaction(recreated, *events(11))()
    recreated("clicks", *events(12, 13))
    with pytest.raises(UserError, match="the topic is a new one"):
        clicks(project, recreated)()


def test_a_position_of_0_2_0_goes_on_where_it_stopped(project, broker):
    broker("clicks", '{"n": 1, "city": "Köln", "price": 1.10}', b"malformed")
    clicks(project, broker)()
    as_written_by_0_2_0(project.root / "landing/orders")
    broker("clicks", *events(2))
    clicks(project, broker)()
    assert numbers(project) == [1, 2]


@pytest.mark.parametrize(
    ("messages", "said"),
    [
        pytest.param([AVRO] * 3, "Avro", id="Avro"),
        pytest.param([{"n": 2}, AVRO], "Avro", id="the producer changes to Avro"),
        pytest.param([AVRO[5:]] * 3, "No new message of clicks is jsonl", id="Avro without a header"),
        pytest.param([b"<n>2</n>"] * 100, "No new message of clicks is jsonl", id="XML"),
    ],
)
def test_another_format_is_refused_before_an_offset_moves(project, broker, messages, said):
    broker("clicks", *events(1))
    ingest = clicks(project, broker)
    ingest()
    broker("clicks", *messages)
    with pytest.raises(UserError, match=said):
        ingest()
    assert [file.name for file in project.root.glob("landing/orders/*/*")] == ["000001.jsonl"]
    group = Consumer({"bootstrap.servers": broker.address, "group.id": "tests", "enable.metrics.push": False})
    assert group.committed([TopicPartition("clicks", 0)], 10)[0].offset == 1
    group.close()
    accepted = ingest(full=True)
    assert accepted.rows + accepted.set_aside == len(messages)


def test_a_new_source_in_the_wrong_format_is_refused(project, broker):
    broker("clicks", {"n": 1})
    with pytest.raises(UserError, match="No new message of clicks is debezium"):
        fetcher(project, f"kafka://{broker.address}", kind="debezium", topic="clicks")()
    assert clicks(project, broker)().rows == 1


def test_transaction_markers_that_expire_are_no_lost_messages(project, broker):
    for commit in [open_transaction(broker, {"n": n}) for n in (0, 1)]:  # the markers are at offsets 2 and 3
        commit()
    ingest = clicks(project, broker)
    ingest()
    settings = {"bootstrap.servers": broker.address, "enable.metrics.push": False, "log_level": 0}
    producer = Producer(settings | {"message.max.bytes": 10**7})
    # The mock keeps the last 5 MiB of a partition. This leaves room for only the last marker.
    producer.produce("clicks", '{"n": 2}'.ljust(5 * 2**20 - 170), partition=0)
    assert producer.flush(30) == 0
    group = Consumer(settings | {"group.id": "tests"})
    assert group.get_watermark_offsets(TopicPartition("clicks", 0), 10)[0] > 2
    group.close()
    ingest()
    assert numbers(project) == [0, 1, 2]


def test_a_missing_extra_is_named(project, broker):
    done = project.layergate(
        "new", "shop", "t", "--files", "t", "--from", "bus", "--format", "jsonl", env={"TEST_HIDE": "confluent_kafka"}
    )
    assert (done.returncode, "layergate[kafka]" in done.stderr) == (2, True)
