"""The gate without dbt: one incremental model, whose batches a small stage appends inside a DuckDB transaction."""

from datetime import date
from uuid import uuid4

import yaml

from layergate.gate.job import Command, History, Job
from layergate.gate.pipeline import run_gate
from layergate.gate.stage import Candidate, Outcome, Stage
from layergate.project.config import Config
from layergate.project.graph import Project
from layergate.project.nodes import Node, Relation
from layergate.project.pii import Withheld
from layergate.project.yaml_file import read_document
from layergate.rules.suites.suite_file import read_suite
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import literal

ORDERS = Node(
    "model.shop.orders", "orders", "model", "orders.sql", "dwd", "incremental", Relation(None, "main", "orders")
)


class Append(Stage):
    def __init__(self, warehouse, rows):
        self._warehouse, self._rows, self._is_open = warehouse, rows, False

    def open(self):
        self._warehouse.run("begin; create or replace temp table batch as from orders limit 0")
        self._is_open = True

    def build(self, select):
        for row in self._rows:
            self._warehouse.run(f"insert into batch values ({', '.join(map(literal, row))})")
        return Candidate("batch", replaces=False)

    def apply(self, replaced):
        self._warehouse.run("insert into orders from batch")
        return Outcome("orders")

    def publish(self, record):
        record("orders")
        self._warehouse.run("commit")
        self._is_open = False

    def discard(self):
        if self._is_open:
            self._warehouse.run("rollback")


class Orders:
    """Its rows are (id, amount, dt)."""

    def __init__(self, connection, folder):
        self._connection, self._folder, self._passed = connection, folder, frozenset()
        connection.execute("create table orders (id int, amount int, dt date); create schema audit")

    def rules(self, *rules, pattern=None):
        file = self._folder / "orders.yml"
        file.write_text(yaml.safe_dump({"expectations": list(rules), "meta": {"pattern": pattern} if pattern else {}}))
        self._suite = read_suite(read_document(file, self._folder))

    def build(self, *rows, waivers=None, hidden=()):
        job = Job(
            Command(Project("shop", self._folder, Config(), {ORDERS.id: ORDERS}), str(uuid4()), date(2024, 3, 31)),
            ORDERS,
            ORDERS.relation,
            lambda: Withheld(frozenset(hidden)),
            self._suite,
            history=History(waivers=waivers or {}, passed=self._passed),
            audit_table=lambda suffix: Relation(None, "audit", f"orders{suffix}"),
        )
        with self._connection.cursor() as cursor:
            result = run_gate(warehouse := DuckDB(cursor), job, Append(warehouse, rows)).result
        if result.status == "published":
            self._passed = frozenset(result.passed)
        return result

    def rows(self, table="orders"):
        return self._connection.execute(f"select id, amount, dt from {table} order by all").fetchall()
