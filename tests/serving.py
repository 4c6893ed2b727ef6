"""Real servers, on loopback."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import pytest
import sqlalchemy as sa

from containers import Bucket
from nightly import free_port
from support import REPOSITORY

PLACES = os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])
SERVERS = REPOSITORY / ".venv" / "servers"
"""An environment with Spark and fakesnow, whose versions of pandas and sqlglot need not be ours."""


def absent(what):
    (pytest.fail if os.environ.get("REQUIRE_SERVERS") else pytest.skip)(f"{what} is not installed")


def program(name):
    return shutil.which(name, path=PLACES) or absent(name)


def fetched(path):
    """By `make servers`."""
    folder = REPOSITORY / ".servers" / path
    return folder.resolve() if folder.is_dir() else absent(path)


@contextmanager
def running(command, is_up, stop=signal.SIGTERM, **options):
    """Starts a server, waits until it answers, and ends it afterwards."""
    with subprocess.Popen(command, **options) as process:
        try:
            while not is_up():
                assert process.poll() is None, "the server stopped"
                time.sleep(0.1)
            yield
        finally:
            process.send_signal(stop)


@contextmanager
def serving(set_up, serve, url, stop=signal.SIGTERM):
    """`{}` in a command stands for the server's folder. Neither server runs as root."""
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, user or getpass.getuser())
        options = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run([part.format(folder) for part in set_up], check=True, **options)
        engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
        with running([part.format(folder) for part in serve], lambda: _answers(engine), stop, **options):
            yield engine


def _answers(engine):
    try:
        with engine.connect():
            return True
    except sa.exc.OperationalError:
        return False


@contextmanager
def postgresql_server():
    port = free_port()
    set_up = [program("initdb"), "-A", "trust", "-U", "tester", "-E", "utf8", "--no-sync", "-D", "{}/data"]
    serve = [program("postgres"), "-D", "{}/data", "-p", str(port), "-h", "127.0.0.1", "-k", "", "-F"]
    url = f"postgresql+psycopg://tester@127.0.0.1:{port}/postgres"
    with serving(set_up, serve, url, signal.SIGINT) as engine:  # SIGTERM would wait for every client
        yield engine


@pytest.fixture(scope="session")
def postgresql():
    with postgresql_server() as engine:
        yield engine


@pytest.fixture
def pgbouncer(postgresql):
    """The port of a pooler in transaction mode, which hands out its connections in turn."""
    port, user = free_port(), "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, user or getpass.getuser())
        Path(folder, "users").write_text('"etl" ""\n')
        settings = {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": "", "pool_mode": "transaction"}
        settings |= {"auth_type": "trust", "auth_file": "users", "server_round_robin": 1, "min_pool_size": 8}
        lines = ["[databases]", f"* = host=127.0.0.1 port={postgresql.url.port}", "[pgbouncer]"]
        Path(folder, "ini").write_text("\n".join([*lines, *(f"{name} = {value}" for name, value in settings.items())]))
        with running([program("pgbouncer"), "-q", "ini"], lambda: listens(port), signal.SIGKILL, user=user, cwd=folder):
            yield port


def listens(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The port and the request log of moto, which stands in for S3."""
    port, log = free_port(), tmp_path_factory.mktemp("s3") / "requests"
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with log.open("w") as sink, running(command, lambda: listens(port), stdout=sink, stderr=sink):
        yield port, log


@pytest.fixture
def bucket(s3, monkeypatch):
    """A new bucket. Every command of the test has the stand-in's address, and keys that are made up."""
    made = Bucket(f"b{uuid4().hex}", *s3)
    for name, value in made.environment.items():
        monkeypatch.setenv(name, value)
    made.client().create_bucket(Bucket=made.name)
    return made


@pytest.fixture(scope="session")
def mariadb():
    port, common = free_port(), ["--no-defaults", "--datadir={}/data"]
    set_up = [program("mariadb-install-db"), *common, "--auth-root-authentication-method=normal", "--skip-test-db"]
    serve = [program("mariadbd"), *common, "--bind-address=127.0.0.1", f"--port={port}", "--socket={}/socket"]
    with serving(set_up, serve, f"mysql+pymysql://root@127.0.0.1:{port}/mysql") as engine:
        yield engine


@pytest.fixture(params=["postgresql", "mariadb"])
def database(request):
    """An engine for a new, empty database."""
    server, name = request.getfixturevalue(request.param), f"d{uuid4().hex}"
    with server.connect() as connection:
        connection.exec_driver_sql(f"create database {name}")
    return sa.create_engine(server.url.set(database=name), isolation_level="REPEATABLE READ", poolclass=sa.NullPool)


@contextmanager
def redis_server():
    port = free_port()
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with running(command, lambda: listens(port), stdout=subprocess.DEVNULL):
        yield port


@pytest.fixture(scope="session")
def redis_port():
    with redis_server() as port:
        yield port


@pytest.fixture
def cache(redis_port):
    """An empty Redis. `url` is its address."""
    import redis

    with redis.Redis("127.0.0.1", redis_port, decode_responses=True) as client:
        client.flushall()
        client.url = f"redis://127.0.0.1:{redis_port}/0"
        yield client


@pytest.fixture(scope="session")
def trino_port(tmp_path_factory):
    """With TRINO_WORKER=1, queries run in a worker process of their own."""
    import cluster  # needs the extra

    home, folder = fetched("trino/opt/trino-server"), tmp_path_factory.mktemp("trino")
    with cluster.running(program("java"), home, folder, with_worker=bool(os.environ.get("TRINO_WORKER"))) as port:
        yield port


@pytest.fixture(scope="session")
def opensearch_port():
    home, java, port = fetched("opensearch/libexec/opensearch"), Path(program("java")).resolve(), free_port()
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(home, Path(folder, "opensearch"))
        (copy / "plugins").mkdir()
        for path in [Path(folder), *Path(folder).rglob("*")]:
            shutil.chown(path, user or getpass.getuser())
        settings = [
            "discovery.type=single-node",
            "network.host=127.0.0.1",
            f"http.port={port}",
            f"transport.port={free_port()}",
        ]
        settings += ["cluster.routing.allocation.disk.threshold_enabled=false", "http.max_content_length=1mb"]
        memory = {"OPENSEARCH_JAVA_HOME": str(java.parents[1]), "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m"}
        command = [copy / "bin" / "opensearch", *(f"-E{setting}" for setting in settings)]
        health = f"http://127.0.0.1:{port}/_cluster/health?wait_for_status=yellow"
        options = {"user": user, "cwd": copy, "env": os.environ | memory, "stdout": subprocess.DEVNULL}
        with running(command, lambda: _is_up(health), **options):
            yield port


def _is_up(url):
    with suppress(OSError), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url):
        return True
    return False


@contextmanager
def spark_server(folder, *, for_small_tables=False):
    """A Thrift server with Hive tables. Yields its port."""
    home, port = next(SERVERS.glob("lib/*/site-packages/pyspark"), None) or absent("pyspark"), free_port()
    settings = ["ui.enabled=false", "sql.session.timeZone=UTC", f"sql.warehouse.dir={folder}/tables"]
    settings += ["driver.bindAddress=127.0.0.1", "driver.host=127.0.0.1"]
    if for_small_tables:  # where compiling takes longer than running
        settings += ["sql.shuffle.partitions=1", "sql.adaptive.enabled=false", "sql.codegen.wholeStage=false", "sql.codegen.factoryMode=NO_CODEGEN"]  # fmt: skip
        settings += ["driver.extraJavaOptions=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=400M"]
    command = [home / "bin/spark-submit", "--master", "local[2]", "--driver-memory", "3g"]
    command += [part for setting in settings for part in ("--conf", f"spark.{setting}")]
    command += ["--class", "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2", "spark-internal"]
    command += ["--hiveconf", "hive.server2.thrift.bind.host=127.0.0.1", "--hiveconf", f"hive.server2.thrift.port={port}"]  # fmt: skip
    environment = {"SPARK_HOME": str(home), "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": str(SERVERS / "bin/python")}  # fmt: skip
    program("java")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with running(command, lambda: listens(port), cwd=folder, env=os.environ | environment, **quiet):
        yield port


@pytest.fixture(scope="session")
def spark_port(tmp_path_factory):
    """With SPARK_PORT, the tests use a server that you have started there on loopback."""
    if "SPARK_PORT" in os.environ:
        yield int(os.environ["SPARK_PORT"])
        return
    with spark_server(tmp_path_factory.mktemp("spark"), for_small_tables=True) as port:
        yield port


@pytest.fixture(scope="session")
def snowflake_port():
    python, port = SERVERS / "bin/python", free_port()
    if not python.exists():
        absent("fakesnow")
    with running(
        [python, Path(__file__).with_name("adapters") / "snowflake_emulator.py", str(port)], lambda: listens(port)
    ):
        yield port
