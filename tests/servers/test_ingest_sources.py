"""Sources that are being reloaded, are filtered, are set up unusually, or fail."""

import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from pathlib import Path
from uuid import uuid4

import pytest
import sqlalchemy as sa

from ingesting import fetcher, landed
from layergate.errors import UserError
from layergate.ingest import database as tables
from nightly import free_port
from servers.test_servers import address, execute
from serving import program, serving

on_postgresql = pytest.mark.parametrize("database", ["postgresql"], indirect=True)
on_mariadb = pytest.mark.parametrize("database", ["mariadb"], indirect=True)


@pytest.fixture
def orders(database):
    execute(database, "create table orders (id int primary key)")
    execute(database, "insert into orders values (1)")
    return database


def reader(database, grant="select"):
    """The address of a new role that may only read orders."""
    role = f"r{uuid4().hex}"
    execute(database, f"create role {role} login; grant {grant} on orders to {role}")
    return address(database).replace("tester", role)


def during_a_reload(database, ingest):
    waiting = {
        "postgresql": "select 1 from pg_locks where not granted",
        "mysql": "select 1 from information_schema.innodb_trx where trx_state = 'LOCK WAIT'",
    }
    with ThreadPoolExecutor() as pool, database.begin() as reload:
        reload.exec_driver_sql("truncate table orders")
        reload.exec_driver_sql("insert into orders values (2), (3)")
        load = pool.submit(ingest)
        while not (load.done() or execute(database, waiting[database.name])):
            time.sleep(0.15)
    return load.result()


@pytest.mark.parametrize("name", ["orders", "shown"])
def test_a_load_during_a_reload_gets_the_new_rows(project, orders, name):
    execute(orders, "create view shown as select * from orders")
    during_a_reload(orders, fetcher(project, address(orders), table=name))
    assert landed(project, "id") == [("truncate",), ("upsert", 2), ("upsert", 3)]


@on_postgresql
def test_a_table_that_cannot_be_locked_is_read_but_never_as_emptied_by_a_reload(project, orders):
    ingest = fetcher(project, reader(orders, "select (id)"), table="orders")
    with pytest.raises(UserError, match="truncated or rewritten"):
        during_a_reload(orders, ingest)
    assert landed(project, "id") == []
    assert ingest().rows == 2
    execute(orders, "create materialized view stored as select * from orders")
    assert fetcher(project, address(orders), table="stored")().rows == 2


@on_postgresql
def test_a_table_under_row_level_security_is_refused(project, orders):
    execute(orders, "alter table orders enable row level security")
    with pytest.raises(UserError, match=r"Row-level security.*BYPASSRLS"):
        fetcher(project, reader(orders), table="orders")()
    assert landed(project, "id") == []
    assert fetcher(project, address(orders), table="orders")().rows == 1


@on_postgresql
def test_any_date_style_gives_the_same_values(project, database):
    execute(database, f"alter database {database.url.database} set datestyle = 'SQL, DMY'")
    execute(database, "create table orders (id int primary key, day date, at timestamptz)")
    execute(database, "insert into orders values (1, '2024-03-02', '2024-03-02 10:00Z')")
    fetcher(project, address(database), table="orders", cursor="at")()
    assert landed(project, "day", "at") == [("upsert", date(2024, 3, 2), datetime(2024, 3, 2, 10, tzinfo=UTC))]


def test_a_sql_ascii_database_is_read_as_utf8_or_as_its_url_says(project, postgresql):
    name = f"d{uuid4().hex}"
    execute(postgresql, f"create database {name} encoding 'SQL_ASCII' locale 'C' template template0")
    url = postgresql.url.set(database=name)
    database = sa.create_engine(url, connect_args={"client_encoding": "utf8"}, poolclass=sa.NullPool)
    execute(database, "create table orders (id int primary key, city text); insert into orders values (1, 'Köln')")
    fetcher(project, address(database), table="orders")()
    assert landed(project, "city")[-1] == ("upsert", "Köln")
    execute(database, r"update orders set city = convert_from('\x4bf66c6e21', 'SQL_ASCII')")
    with pytest.raises(UserError, match="client_encoding=latin1"):
        fetcher(project, address(database), table="orders")()
    fetcher(project, address(database) + "?client_encoding=latin1", table="orders")()
    assert landed(project, "city")[-1] == ("upsert", "Köln!")


def test_a_point_lands_as_text(project, database):
    execute(database, "create table orders (id int primary key, place point)")
    execute(database, "insert into orders values (1, point(1.5, 2)), (2, null)")
    fetcher(project, address(database), table="orders")()
    text = "(1.5,2)" if database.name == "postgresql" else "POINT(1.5 2)"
    assert landed(project, "place")[1:] == [("upsert", text), ("upsert", None)]


@on_mariadb
def test_ssl_mode_required_never_falls_back_to_plain_text(project, orders):
    assert fetcher(project, address(orders) + "?ssl-mode=DISABLED", table="orders")().rows == 1
    for options, said in {
        "ssl-mode=REQUIRED": "SSL is required",
        "ssl-mode=sure": "should be DISABLED, PREFERRED, REQUIRED",
        "ssl-mode=VERIFY_CA": "needs `ssl-ca`",
        "ssl-mode=VERIFY_CA&ssl-ca=absent.pem": "certificate or key: No such file",
        "useUnicode=true": "the option `useUnicode`",
    }.items():
        with pytest.raises(UserError, match=said):
            fetcher(project, f"{address(orders)}?{options}", table="orders")()


def test_ssl_mode_encrypts_and_verifies_as_mysql_does(project):
    port, common = free_port(), ["--no-defaults", "--datadir={}/data"]
    with tempfile.TemporaryDirectory() as folder:
        cert, key = Path(folder, "cert.pem"), Path(folder, "key.pem")
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=another-name"]
        subprocess.run([program("openssl"), *request, "-keyout", key, "-out", cert], check=True, capture_output=True)
        for path in (Path(folder), key):
            path.chmod(0o755)
        set_up = [program("mariadb-install-db"), *common, "--auth-root-authentication-method=normal", "--skip-test-db"]
        serve = [program("mariadbd"), *common, "--bind-address=127.0.0.1", f"--port={port}", "--socket={}/socket"]
        serve += [f"--ssl-cert={cert}", f"--ssl-key={key}", "--require-secure-transport=ON"]
        with serving(set_up, serve, f"mysql+pymysql://root@127.0.0.1:{port}/mysql?ssl_check_hostname=false") as server:
            execute(server, "create table orders as select 1 as id")

            def ingest(options):
                return fetcher(project, f"mysql://root@127.0.0.1:{port}/mysql?{options}", table="orders")()

            assert ingest("ssl-mode=REQUIRED").rows == ingest(f"ssl-mode=VERIFY_CA&ssl-ca={cert}").rows == 1
            with pytest.raises(UserError, match="certificate verify failed"):
                ingest(f"ssl-mode=VERIFY_IDENTITY&ssl-ca={cert}")
            with pytest.raises(UserError, match=r"denied|insecure"):
                ingest("ssl-mode=DISABLED")


@on_postgresql
def test_an_unexpected_error_is_named_without_its_text_and_leaves_no_draft(project, orders, monkeypatch):
    def fail(*_):
        raise RuntimeError("hunter2")

    monkeypatch.setattr(tables, "_arrays", fail)
    with pytest.raises(UserError, match="unexpected RuntimeError") as raised:
        fetcher(project, address(orders), table="orders")()
    assert "hunter2" not in str(raised.value)
    assert not list(project.root.glob("landing/orders/.draft-*"))


@on_postgresql
def test_each_failure_opens_an_incident_shows_no_secret_and_leaves_the_others_to_run(project, orders):
    here = f"127.0.0.1:{orders.url.port}"
    connections = {
        "option": f"mysql://root:hunter2@{here}/shop?no-such=1",
        "at_sign": f"postgresql://tester:x@127.0.0.1/hunter2@{here}/shop",
        "unset": "{{ env_var('NOT_SET_ANYWHERE') }}",
        "setting": f"kafka://{here}?sasl.password=hunter2&security.protocol=hunter2",
        "credentials": f"kafka://me:hunter2/x@{here}",
        "brackets": "kafka://[hunter2",
        "keyless": address(orders),
        "good": address(orders),
    }

    def source(name):
        is_topic = connections[name].startswith("kafka")
        ingest = {"topic": "t"} if is_topic else {"table": "orders", "cursor": "id" if name == "keyless" else None}
        files = {"folder": f"landing/{name}", "format": "jsonl" if is_topic else "parquet"}
        return {"name": name, "config": {"meta": {"files": files, "ingest": ingest | {"connection": name}}}}

    project.write("layergate.yml", {"connections": connections, "alerts": [{"url": f"json://127.0.0.1:{free_port()}"}]})
    project.write("models/buffer/sources.yml", {"sources": [{"name": "shop", "tables": [*map(source, connections)]}]})
    done, incidents = project.layergate("ingest"), project.incidents()
    assert (done.returncode, "shop.good: 1 row in" in done.stdout) == (1, True)
    assert {one["title"] for one in incidents} == {f"NOT INGESTED shop.{n}" for n in connections if n != "good"}
    assert "hunter2" not in done.output + str(incidents)
    assert "Could not deliver 1 alert to entry 1 of `alerts`" in done.stderr
