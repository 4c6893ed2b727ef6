"""A value is planted, erased, and then looked for by other means than the product's."""

import hmac
import shutil

import duckdb
import pytest

from layergate.landing.erasures import ErasureKey
from layergate.project.nodes import Node, Relation
from layergate.warehouse.columns import Column
from layergate.warehouse.duck import DuckDB
from support import between

pytestmark = pytest.mark.usefixtures("lean_dbt")
ANN, OLD = "ann@example.com", "ann.old@example.com"
TRACES = (ANN, OLD, "Annabel")
KEY = {"LAYERGATE_ERASURE_KEY": "a secret of the test"}
HEADER = "id,email,name,spent\n"
DAYS = {
    "01": f"7,{OLD},Annabel,10\n8,bob@example.com,Bob,20\n",
    "02": f"7,{ANN},Annabel,900\n9,jo.{ANN},Jo,30\n",
    "03": f"7,{ANN},Annabel,15\n8,bob@example.com,Bob,25\n",
}
DETAIL = "select dt, id, lower(trim(email)) as mail, name, spent, {} as factor from {{{{ layergate_days(ref('buffer_shop_people')) }}}}"
SUMMARY = "select dt, sum(spent) as spent from {{ layergate_days(ref('buffer_shop_people')) }} group by dt"
in_depth = pytest.mark.engines("duckdb", "postgres")


def erase(project, *arguments, env=KEY):
    return project.layergate("erase", "shop.people.email", *arguments, "--reason", f"Request of {ANN}", env=env)


def shop(project):
    for day, rows in DAYS.items():
        project.land(f"people/2024-03-{day}.csv", HEADER + rows)
    project.new("people", "--key", "id")


def places_with_a_trace(project):
    """Of tables, releases, logs, pages and the ledger."""

    def has_one(text):
        return any(each in text.replace(f"jo.{ANN}", "") for each in TRACES)

    listed = (
        "select table_schema, table_name from information_schema.tables where table_schema ~ '.*(main|layergate).*'"
    )
    found = [
        name
        for schema, name in project.rows(listed)
        if has_one(str(project.rows(f'select * from "{schema}"."{name}"')))
    ]
    for file in project.root.glob("releases/**/*.duckdb"):
        with duckdb.connect(file, read_only=True) as release:
            found += [
                file.name
                for (name,) in release.execute("show tables").fetchall()
                if has_one(str(release.execute(f"from {name}").fetchall()))
            ]
    files = [
        file
        for folder in ("logs", "target", ".layergate", "releases")
        for file in project.root.glob(f"{folder}/**/*")
        if file.is_file()
    ]
    return found + [file.name for file in files if has_one(file.read_bytes().decode(errors="replace"))]


@in_depth
def test_an_erased_person_is_nowhere_and_does_not_come_back(project, monkeypatch):
    monkeypatch.setenv("DBT_LOG_LEVEL_FILE", "info")
    monkeypatch.setenv("DBT_WRITE_JSON", "true")
    shop(project)
    project.write("layergate.yml", {"samples": "rows"})
    project.model(
        "dwd_frozen",
        DETAIL.format(1),
        between("spent", None, 100, severity="warning", meta={"quarantine": True}),
        meta={"restate": "none"},
    )
    project.model("dwd_closed", DETAIL.format(1))
    project.model("dwd_zip", "{{ layergate_zipper(ref('ods_shop_people_changes'), key=['id']) }}")
    project.model("dws_open", SUMMARY)
    project.model("dws_closed", SUMMARY)
    appending = (
        "select id, name, dt from {{ ref('buffer_shop_people') }} {% if is_incremental() %} where false {% endif %}"
    )
    project.model("dwd_appended", appending, materialized="incremental")
    snapshot = "{{ config(unique_key='id', strategy='check', check_cols='all') }} select id, email, name from {{ ref('ods_shop_people') }}"
    project.write("snapshots/people.sql", f"{{% snapshot people %}}{snapshot}{{% endsnapshot %}}")
    project.land("orders/2024-03-02.csv", "order_id,person,amount\n1,7,5\n2,8,6\n")
    project.new("orders")
    looking_up = "select o.dt, o.person, o.amount, p.name from {{ layergate_days(ref('buffer_shop_orders')) }} as o left join {{ ref('ods_shop_people') }} as p on p.id = o.person"
    project.model("dwd_orders", looking_up)
    project.products(report=("ods_shop_people", "dws_open", {"release_to": ["file"]}))
    project.build()
    assert (
        project.layergate(
            "close", "-s", "dwd_closed", "dws_closed", "dwd_orders", "--through", "2024-03-02", "--reason", "Booked"
        ).returncode
        == 0
    )
    (project.root / "landing/people/2024-03-01.csv").unlink()
    project.land("people/2024-03-04.csv", HEADER + "10,kim@example.com,Kim,1\n")
    project.model("dwd_frozen", DETAIL.format(2), meta={"restate": "none"})
    project.model(
        "dwd_blocked", "select * from {{ ref('ods_shop_people') }}", between("spent", 16), pattern="write-audit-publish"
    )
    assert "Annabel" in project.build(passes=False)
    project.suite("dwd_blocked", between("spent", 0))
    assert project.layergate("docs").returncode == 0
    planted = places_with_a_trace(project)
    assert {
        "dwd_frozen__quarantine",
        "dwd_blocked__rejected",
        "people",
        "report.duckdb",
        "dbt.log",
        "dwd_blocked.html",
    } <= {*planted}

    assert "main.dwd_zip" in erase(project, ANN, "--dry-run").stdout
    assert erase(project, ANN).returncode == 1  # it asks, and gets no answer
    assert "is not set" in erase(project, ANN, "--yes", env={}).stderr
    assert places_with_a_trace(project) == planted
    done = erase(project, ANN, "--yes")

    assert places_with_a_trace(project) == []
    unreached = [line.split()[2] for line in done.stdout.splitlines() if line.startswith("NOT REACHED")]
    assert (done.returncode, unreached) == (1, ["landing/people/2024-03-02.csv", "landing/people/2024-03-03.csv"])
    assert project.table("dwd_frozen", "id, factor") == [(8, 1), (8, 1), (9, 1), (10, 2)]
    assert project.table("dwd_closed", "id") == [(8,), (8,), (9,), (10,)]
    assert project.table("dwd_orders", "person, amount, name") == [(7, 5, None), (8, 6, "Bob")]
    assert [[spent for _, spent in project.table(name)] for name in ("dws_open", "dws_closed")] == [
        [20, 30, 25, 1],
        [30, 930, 25, 1],
    ]
    results = project.results()
    assert [results[name]["frozen"] for name in ("dwd_closed", "dwd_orders", "buffer_shop_people")] == [{}, {}, {}]
    assert project.rules("dws_closed")["closed_days"]["success"]
    assert [each["reason"] for each in results["buffer_shop_people"]["decisions"]] == ["Request of <erased>"]

    assert "LAYERGATE_ERASURE_KEY is not set" in project.build("-s", "buffer_shop_people", passes=False)
    assert "is not the key" in project.build(
        "-s", "buffer_shop_people", passes=False, env={"LAYERGATE_ERASURE_KEY": "x"}
    )
    project.land("people/2024-03-01.csv", HEADER + DAYS["01"])
    project.land("people/2024-03-05.csv", HEADER + DAYS["03"] + f"11,{ANN},Annabel,1\n")
    (project.root / "landing/people/.erasures.json").unlink()
    project.build("--full-refresh", env=KEY)
    assert places_with_a_trace(project) == []
    for _ in range(2):
        assert project.layergate("rollback", "report").returncode == 0
        assert places_with_a_trace(project) == []
    for schema in ("main", "main_audit", "_layergate", "main__layergate"):
        project.rows(f"drop schema if exists {schema} cascade" if schema != "main" else "select 1")
    for name in sorted(project.tables(), key=lambda name: not name.endswith("changes")):
        project.rows(f"drop table if exists {name} cascade")
    shutil.rmtree(project.root / "releases")
    project.build(env=KEY)
    assert project.table("ods_shop_people", "id") == [(8,), (9,), (10,)]
    assert places_with_a_trace(project) == []


@pytest.mark.engines("duckdb")
def test_what_cannot_be_reached_is_named_and_no_other_row_goes(project):
    shop(project)
    both = "select id, name from {{ ref('ods_shop_people') }} union all select 7, 'A supplier'"
    project.model("dwd_parties", both + "{% if is_incremental() %} where false {% endif %}", materialized="incremental")
    project.model("dwd_elsewhere", "select upper(split_part('x ANN@example.com', ' ', 2)) as contact")
    project.model(
        "dwd_ranks",
        "select dt, id, rank() over (partition by dt order by spent desc) as place from {{ layergate_days(ref('buffer_shop_people')) }}",
    )
    project.build()
    for file in project.root.glob("landing/people/*.csv"):
        file.write_text("".join(line for line in file.read_text().splitlines(True) if not line.startswith("7,")))
    assert (
        "does not fit value number 2"
        in project.layergate("erase", "shop.people.id", "7", "7.5", "--reason", "x", "--yes", env=KEY).stderr
    )
    done = erase(project, ANN, "--yes")
    unreached = [line.split()[2] for line in done.stdout.splitlines() if line.startswith("NOT REACHED")]
    assert (done.returncode, unreached) == (1, ["main.dwd_parties:", "main.dwd_elsewhere.contact"])
    assert (7, "A supplier") in project.table("dwd_parties")
    assert project.table("dwd_ranks", "id, place") == [(8, 1), (8, 1), (9, 1)]
    for name in ("dwd_parties", "dwd_elsewhere"):
        (project.root / f"models/dwd/{name}.sql").unlink()
        project.rows(f"drop table {name}")
    done = erase(project, ANN, "--yes")
    assert done.returncode == 0 and "None has the values" in done.stdout
    assert len(project.results()["buffer_shop_people"]["decisions"]) == 1


@in_depth
def test_rows_that_looked_the_person_up_stay_without_what_they_took(project):
    project.land(
        "people/2024-03-01.csv",
        f"id,email,name,referrer,boss\n1,{ANN},Annabel,,\n2,bob@example.com,Bob,1,3\n3,kim@example.com,Kim,2,1\n",
    )
    project.land("orders/2024-03-01.csv", "order_id,person,amount\n1,1,5\n2,2,6\n")
    project.new("people", "--key", "id")
    project.new("orders")
    people, days = "{{ ref('ods_shop_people') }}", "{{{{ layergate_days(ref('buffer_shop_{}')) }}}}".format
    project.model(
        "dwd_referred",
        f"select p.dt, p.id, p.name, r.email as referred_by, b.email as led_by from {days('people')} as p "
        f"left join {people} as r on r.id = p.referrer left join {people} as b on b.id = p.boss",
    )
    orders = "select o.dt, o.person, o.amount * p.id as due, 'Order ' || o.order_id || ' of ' || p.name as memo"
    project.model("dwd_joined", f"{orders} from {days('orders')} as o join {people} as p on p.id = o.person")
    project.model("dws_names", f"select dt, min(email) as first, count(*) as n from {days('people')} group by dt")
    project.build()
    closing = ("close", "-s", "dwd_referred", "dwd_joined", "dws_names", "--through", "2024-03-01", "--reason", "x")
    assert project.layergate(*closing).returncode == 0

    planned = erase(project, ANN, "--dry-run").stdout
    assert "1 row deleted; 2 rows kept, with NULL in led_by, referred_by" in planned
    done = erase(project, ANN, "--yes").stdout
    assert project.table("dwd_referred", "id, name, referred_by, led_by") == [
        (2, "Bob", None, "kim@example.com"),
        (3, "Kim", "bob@example.com", None),
    ]
    assert project.table("dwd_joined", "person, due, memo") == [(1, 5, None), (2, 12, "Order 2 of Bob")]
    assert "Its text in first may come from an erased row" in done
    assert "dws_names.first still holds such a value" in done


@pytest.mark.engines("duckdb")
@pytest.mark.parametrize("step", ["eraser.restamp", "releases.Releases._rewrite"])
def test_an_erasure_that_is_killed_finishes_when_it_is_run_again(project, step):
    shop(project)
    project.model("dwd_frozen", DETAIL.format(1).replace("lower(trim(email)) as mail, ", ""), meta={"restate": "none"})
    project.products(report=("dwd_frozen", {"release_to": ["file"]}))
    project.build()
    project.edit("models/dwd/dwd_frozen.sql", "1 as factor", "2 as factor")
    for file in project.root.glob("landing/people/*.csv"):
        file.unlink()
    project.write(
        "killing/killer.py",
        f"import os\nfrom layergate.erasure import eraser, releases\n{step} = lambda *_: os._exit(9)\n",
    )
    assert (
        erase(
            project, ANN, "--yes", env=KEY | {"TEST_INSTALLED": str(project.root / "killing"), "TEST_IMPORT": "killer"}
        ).returncode
        == 9
    )
    assert places_with_a_trace(project)
    assert erase(project, ANN, "--yes").returncode == 0
    assert places_with_a_trace(project) == []
    assert project.table("dwd_frozen", "id, factor") == [(8, 1), (8, 1), (9, 1)]


@pytest.mark.engines("trino", "spark", "clickhouse", "snowflake")
def test_other_warehouses_refuse(project):
    done = erase(project, ANN, "--yes")
    assert done.returncode == 2 and "cannot erase rows" in done.stderr


@pytest.mark.parametrize("secret", ["short", "long" * 40])
def test_the_hash_is_an_hmac_that_a_wider_type_leaves_as_it_is(secret, monkeypatch):
    monkeypatch.setenv("LAYERGATE_ERASURE_KEY", secret)
    key, database = (
        ErasureKey(Node("", "", "source", "", "", "", Relation(None, None, "")), []),
        DuckDB(duckdb.connect()),
    )
    for value, kind, text in (
        ("'Zoë'", "VARCHAR", "Zoë"),
        ("70", "INTEGER", "70"),
        ("70", "DECIMAL(9,2)", "70"),
        ("0.5", "DECIMAL(9,2)", "0.5"),
    ):
        hashed = key.hashed(database, [Column("v", kind)], is_loose=False)
        assert (
            database.value(f"select {hashed} from (select {value}::{kind} as v)")
            == hmac.new(secret.encode(), text.encode(), "sha256").hexdigest()
        )
