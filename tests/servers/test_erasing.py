"""An erasure reaches the files that ingest wrote, and the servers that hold a release."""

import json

import pyarrow.parquet as pq
import pytest

from servers.test_kafka import mock_broker
from servers.test_servers import address, execute

pytestmark = pytest.mark.usefixtures("lean_dbt")
KEY = {"LAYERGATE_ERASURE_KEY": "a secret of the test"}
ANN = "ann@example.com"
KEPT = "select dt, email, spent, {} as factor from {{{{ layergate_days(ref('buffer_shop_people')) }}}}"


def erase(project):
    done = project.layergate("erase", "shop.people.email", ANN, "--reason", "Request", "--yes", env=KEY)
    assert done.returncode == 0


def landed(project):
    files = [file for file in project.root.glob("landing/people/**/*") if file.is_file()]
    return " ".join(str(pq.read_table(f).to_pylist() if f.suffix == ".parquet" else f.read_bytes()) for f in files)


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_table_is_erased_from_its_files_and_from_a_held_release(project, database, cache):
    execute(database, "create table people (email text primary key, spent int not null, changed timestamptz)")
    execute(database, f"insert into people values ('{ANN}', 1, now()), ('bob@example.com', 2, now())")
    servers = {"live": cache.url, "reports": address(database)}
    project.write("layergate.yml", {"connections": {"db": address(database)}, "destinations": servers})
    project.new("people", "--from", "db", "--cursor", "changed")
    project.model("app_board", "select email, spent from {{ ref('ods_shop_people') }}", unique_key="email")
    project.model("dwd_frozen", KEPT.format(1), meta={"restate": "none"})
    project.products(board=("app_board", {"release_to": list(servers)}))
    project.build()
    execute(database, "update people set spent = spent * 10, changed = now()")
    assert project.layergate("run").returncode == 0
    assert project.layergate("rollback", "board").returncode == 0
    project.model("dwd_frozen", KEPT.format(2), meta={"restate": "none"})
    assert ANN in landed(project)

    erase(project)

    assert ANN not in landed(project)
    assert cache.keys("app_board:*") == ["app_board:bob@example.com"]
    assert execute(database, "select email, spent from app_board") == [("bob@example.com", 2)]
    assert project.table("dwd_frozen", "spent, factor") == [(2, 1), (20, 1)]
    assert "is not set" in project.layergate("ingest").output
    assert "came again" in project.layergate("ingest", "--full", env=KEY).stdout
    assert ANN not in landed(project)
    execute(database, f"delete from people where email = '{ANN}'")
    assert project.layergate("run", env=KEY).returncode == 0
    assert ANN not in landed(project)
    assert project.table("ods_shop_people", "email, spent") == [("bob@example.com", 20)]


def test_a_topic_is_erased_from_its_files_and_a_redelivery_does_not_bring_it_back(project):
    send = mock_broker(project)
    people = [{"id": 7, "email": "old@example.com"}, {"id": 8, "email": "bob@example.com"}, {"id": 7, "email": ANN}]
    send("people", *people)
    project.new("people", "--from", "bus", "--format", "jsonl", "--key", "id")
    project.build()
    erase(project)
    send("people", *people)
    assert project.layergate("run", env=KEY).returncode == 0
    lines = [line for file in project.root.glob("landing/people/*/*.jsonl") for line in file.read_text().split("\n")]
    assert {json.loads(line)["email"] for line in lines if line} == {"bob@example.com"}
    assert project.table("buffer_shop_people", "id") == [(8,), (8,)]
