"""Real PostgreSQL and MariaDB servers, on loopback."""

import getpass
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import pytest
import sqlalchemy as sa

from nightly import free_port

PLACES = os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])


def program(name):
    found = shutil.which(name, path=PLACES)
    if not found:
        (pytest.fail if os.environ.get("REQUIRE_SERVERS") else pytest.skip)(f"{name} is not installed")
    return found


@contextmanager
def serving(set_up, serve, url):
    """`{}` in a command stands for the server's folder. Neither server runs as root."""
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, user or getpass.getuser())
        options = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run([part.format(folder) for part in set_up], check=True, **options)
        with subprocess.Popen([part.format(folder) for part in serve], **options) as process:
            engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
            try:
                while not _answers(engine):
                    assert process.poll() is None, "the server stopped"
                    time.sleep(0.1)
                yield engine
            finally:
                process.terminate()


def _answers(engine):
    try:
        with engine.connect():
            return True
    except sa.exc.OperationalError:
        return False


@pytest.fixture(scope="session")
def postgresql():
    port = free_port()
    set_up = [program("initdb"), "-A", "trust", "-U", "tester", "-E", "utf8", "--no-sync", "-D", "{}/data"]
    serve = [program("postgres"), "-D", "{}/data", "-p", str(port), "-h", "127.0.0.1", "-k", "", "-F"]
    with serving(set_up, serve, f"postgresql+psycopg://tester@127.0.0.1:{port}/postgres") as engine:
        yield engine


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
