"""Temporary dbt projects, driven as a user would drive them."""

import ctypes
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import threading
import traceback
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import duckdb
import time_machine
import yaml

from layergate.warehouse.sql import literal

REPOSITORY = Path(__file__).parents[1]
FORMATS = REPOSITORY.parent / "shared" / "formats"
ENTRY_POINTS = {"dbt": ("dbt.cli.main", "cli"), "layergate": ("layergate.cli.main", "main")}

# Each command gets a process of its own, forked from one that has already paid for the imports. That one finds its
# modules by PYTHONPATH alone.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["warming"])
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))


def _use_other_version(source):
    """Forgets this version's modules, and what dbt, pydantic and GX keep of them."""
    sys.path.insert(0, source)
    for name in [name for name in sys.modules if name.partition(".")[0] in ("layergate", "dbt_layergate")]:
        del sys.modules[name]
    import_module("dbt.plugins.manager")._MODULES_CACHE = None
    import_module("pydantic.v1.class_validators")._FUNCS.clear()
    registry = import_module("great_expectations.expectations.registry")
    for kind, expectation in list(registry._registered_expectations.items()):
        if expectation.__module__.startswith("layergate."):
            del registry._registered_expectations[kind], registry._registered_renderers[kind]
    assert import_module("layergate").__file__.startswith(source)
    if (engines := Path(source, "layergate/engines")).is_dir():
        installed = import_module("layergate.dbt.engine")._entry_points()  # by this version
        for name in [name for name, entry in installed.items() if not (engines / entry.module.split(".")[2]).is_dir()]:
            del installed[name]


def _run_entry_point(command, folder, environment, out, err):
    assert "warming" in sys.modules, "It failed to import, which the fork server keeps quiet about."
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for stream, path in ((1, out), (2, err)):
        os.dup2(os.open(path, os.O_WRONLY), stream)
    if "TEST_CLOCK" in environment:
        time_machine.travel(datetime.fromisoformat(environment["TEST_CLOCK"])).start()
    if "TEST_INSTALLED" in environment:  # a folder of further packages
        sys.path.append(environment["TEST_INSTALLED"])
    if "TEST_IMPORT" in environment:
        import_module(environment["TEST_IMPORT"])
    if "TEST_SOURCE" in environment:
        _use_other_version(environment["TEST_SOURCE"])
    if "TEST_HIDE" in environment:  # a package that is not to be installed
        sys.modules[environment["TEST_HIDE"]] = None
    if "TEST_UNPRIVILEGED" in environment and os.geteuid() == 0:  # so that file permissions hold for root too
        assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0
    if "TEST_DBT_VERSION" in environment:
        import_module("dbt_layergate").dbt_version = environment["TEST_DBT_VERSION"]
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv = list(command)
    module, function = ENTRY_POINTS[command[0]]
    try:
        getattr(import_module(module), function)()
    except Exception:
        traceback.print_exc()
        raise SystemExit(70) from None


class Running:
    def __init__(self, command, folder, env=None):
        self.command = [str(part) for part in command]
        self._streams = [tempfile.NamedTemporaryFile("r", encoding="utf-8") for _ in range(2)]  # noqa: SIM115
        environment = os.environ | {"DO_NOT_TRACK": "1", "DBT_USE_COLORS": "false"} | (env or {})
        arguments = (self.command, folder, environment, *(stream.name for stream in self._streams))
        self.process = PROCESSES.Process(target=_run_entry_point, args=arguments)
        self.process.start()

    def printed_so_far(self):
        return Path(self._streams[0].name).read_text(encoding="utf-8")

    def wait(self, *, is_interrupted=False):
        self.process.join(600)
        if self.process.is_alive():
            self.process.kill()
        with self._streams[0] as out, self._streams[1] as err:
            done = subprocess.CompletedProcess(self.command, self.process.exitcode, out.read(), err.read())
        done.output = done.stdout + done.stderr
        print("$", *self.command, f"\n{done.output}")  # pytest shows it when a test fails
        if is_interrupted:  # dbt itself prints a traceback for a Ctrl-C while it parses
            return done
        assert "Traceback" not in done.output
        assert "Unhandled error" not in done.output
        assert "py.warnings" not in done.output
        return done


def run(*command, cwd, env=None):
    return Running(command, cwd, env).wait()


def rule(kind, *, severity=None, meta=None, **kwargs):
    """`kind` is the type without `expect_`."""
    entry = {"type": f"expect_{kind}", "kwargs": kwargs, "severity": severity, "meta": meta}
    return {key: value for key, value in entry.items() if value}


def given(**arguments):
    """The arguments of a generic dbt test, as the installed dbt takes them."""
    return arguments if version("dbt-core") == "1.10.2" else {"arguments": arguments}


def not_null(column, **more):
    return rule("column_values_to_not_be_null", column=column, **more)


def unique(column, **more):
    return rule("column_values_to_be_unique", column=column, **more)


def between(column, low=None, high=None, **more):
    return rule("column_values_to_be_between", column=column, min_value=low, max_value=high, **more)


def in_order(rows):
    return sorted(map(tuple, rows), key=lambda row: [(value is None, value) for value in row])


@cache
def _reader(_thread):
    return duckdb.connect()


@contextmanager
def attached(file):
    """A connection to a DuckDB file. Attaching it takes a fraction of the time of starting a database."""
    with _reader(threading.get_ident()).cursor() as connection:
        connection.execute(f"attach {literal(str(file))} as {file.stem}; use {file.stem}")
        try:
            yield connection
        finally:
            connection.execute(f"use memory; detach {file.stem}")


class Project:
    schema = "main"
    opened = staticmethod(attached)

    def __init__(self, root):
        self.root = Path(root)

    @classmethod
    def create(cls, root, **profile):
        project = cls(root)
        assert run("layergate", "init", root, cwd=Path(root).parent).returncode == 0
        if profile:
            project.set_target("dev", project.target("dev") | profile)
        return project

    def target(self, name):
        return next(iter(yaml.safe_load(self.read("profiles.yml")).values()))["outputs"][name]

    def set_target(self, name, settings):
        """Also makes it the default."""
        [(project, profile)] = yaml.safe_load(self.read("profiles.yml")).items()
        self.write("profiles.yml", {project: {"target": name, "outputs": profile["outputs"] | {name: settings}}})

    def source(self, *tables):
        self.write("models/sources.yml", {"sources": [{"name": "raw", "schema": self.schema, "tables": list(tables)}]})

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            file.write_bytes(content)
        else:
            text = textwrap.dedent(content).lstrip("\n") if isinstance(content, str) else yaml.safe_dump(content)
            file.write_text(text, encoding="utf-8")
        return file

    def read(self, path):
        return (self.root / path).read_text(encoding="utf-8")

    def model(self, name, sql, *rules, pattern=None, **config):
        """Its layer is the first word of its name."""
        settings = "{{ config(" + ", ".join(f"{key}={value!r}" for key, value in config.items()) + ") }}\n"
        self.write(f"models/{name.split('_')[0]}/{name}.sql", (settings if config else "") + textwrap.dedent(sql))
        if rules:
            self.suite(name, *rules, pattern=pattern)

    def suite(self, name, *rules, pattern=None):
        meta = {"meta": {"pattern": pattern}} if pattern else {}
        self.write(f"expectations/{name.split('_')[0]}/{name}.yml", {"expectations": list(rules)} | meta)

    def start(self, *command, env=None):
        return Running(command, self.root, env)

    def dbt(self, *arguments, env=None):
        return self.start("dbt", *arguments, env=env).wait()

    def layergate(self, *arguments, env=None):
        return self.start("layergate", *arguments, env=env).wait()

    def build(self, *arguments, passes=True, env=None):
        done = self.dbt("build", *arguments, env=env)
        assert done.returncode == (0 if passes else 1), done.output[-3000:]
        return done.output

    def rows(self, sql):
        with self.opened(self.root / "warehouse.duckdb") as connection:
            return connection.execute(sql).fetchall()

    def query(self, sql):
        """The names of its columns, and its rows."""
        with self.opened(self.root / "warehouse.duckdb") as connection:
            found = connection.execute(sql)
            return [column[0] for column in found.description], found.fetchall()

    def replace(self, name, select):
        self.rows(f"create or replace table {name} as {select}")

    def delete(self, name, condition):
        self.rows(f"delete from {name} where {condition}")

    def wait_for_statements(self):
        """Until the engine has ended those of a build that was killed."""

    def table(self, name, columns="*"):
        """Sorted rows, or None if there is no such table."""
        return self.rows(f"select {columns} from {name} order by all") if name in self.tables() else None

    def contents(self):
        """The sorted rows of every table."""
        names = self.tables()
        with self.opened(self.root / "warehouse.duckdb") as connection:
            return {name: connection.execute(f"from {name} order by all").fetchall() for name in names}

    def tables(self):
        """Without the one by which every build knows its warehouse."""
        found = self.rows(
            "select table_schema, table_name from information_schema.tables where table_name != 'identity_v1'"
        )
        return {name if schema == "main" else f"{schema}.{name}" for schema, name in found}

    def results(self, *arguments):
        return {
            model["name"]: model
            for model in json.loads(self.layergate("status", "--json", *arguments).stdout)["models"]
        }

    def status(self):
        return {name: model["status"] for name, model in self.results().items()}

    def rules(self, name):
        return {entry["id"]: entry for entry in self.results(name)[name]["rules"]}

    def products(self, **exposures):
        """Each is its models, then its `meta`."""
        listed = [
            {"name": name, "type": "dashboard", "owner": {"name": f"{name}-team"}, "config": {"meta": meta}}
            | {"depends_on": [f"ref('{model}')" for model in models]}
            for name, (*models, meta) in exposures.items()
        ]
        self.write("models/exposures.yml", {"exposures": listed})

    def incidents(self, *arguments, env=None):
        return json.loads(self.layergate("incidents", "--json", *arguments, env=env).stdout)["incidents"]

    def land(self, name, content):
        return self.write(f"landing/{name}", content.encode() if isinstance(content, str) else content)

    def new(self, table, *options):
        """`layergate new shop <table>`, on the files in landing/<table>."""
        done = self.layergate("new", "shop", table, "--files", f"landing/{table}", *options)
        assert done.returncode == 0
        return done.output

    def edit(self, path, old, new):
        assert old in self.read(path)
        (self.root / path).write_text(self.read(path).replace(old, new), encoding="utf-8")
