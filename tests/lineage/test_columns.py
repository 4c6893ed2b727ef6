"""The columns that a trace names, decided in process. DuckDB says which of them exist."""

from pathlib import Path

import pytest
from shapes import Shapes

from layergate.lineage.columns import OTHER, Columns
from layergate.lineage.facts import ANY, ROWS
from layergate.lineage.models import Lineage
from layergate.project.config import Config
from layergate.project.graph import Project
from layergate.project.nodes import ColumnDoc, Node, Relation
from layergate.review.impact import of_column

BUILT = {"orders": ["id", "amount", "shop"], "shops": ["shop", "city"]}


def node(name, code="", parents=(), kind="model", columns=()):
    documented = tuple(map(ColumnDoc, columns))
    relation = Relation(None, "main", name)
    return Node(name, name, kind, "", "dwd", "table", relation, tuple(parents), code=code, columns=documented)


def lineage_of(*nodes):
    return Lineage(Project("p", Path(), Config(), {node.id: node for node in nodes}), lambda node: node.code)


def with_child(sql, documented=()):
    child = node("child", sql, BUILT)
    return lineage_of(node("orders", kind="source", columns=documented), node("shops", kind="source"), child), child


def links(sql, built=BUILT, documented=()):
    lineage, child = with_child(sql, documented)
    return Columns(lineage, built).of(child)


def inputs(sql, built=BUILT, documented=()):
    return {name: set(found.inputs) for name, found in links(sql, built, documented).items()}


@pytest.mark.parametrize(
    ("sql", "counted"),
    [
        ("select count(*) as n from orders", "orders"),
        ("select shop, count(1) as n from orders group by shop", "orders"),
        ("select sum(1)::int + 1 as n from orders", "orders"),
        ("select row_number() over () as n from orders", "orders"),
        ("with a as (from orders), b as (select count(*) as c from a) select coalesce(b.c, 0) as n from b", "orders"),
        ("select case when count(*) > 1 and true then 'many' end as n from orders", "orders"),
        ("select (select count(*) from shops) as n from orders", "shops"),
        ("select count(*) as n from orders left join shops using (shop)", "orders"),
        ("select count(*) as n from orders right join shops using (shop)", "shops"),
        ("select count(*) as n from orders semi join shops using (shop)", "orders"),
        ("select count(*) as n from orders join shops using (shop)", "orders shops"),
        ("select count(*) as n from orders full join shops using (shop)", "orders shops"),
        ("select count(*) as n from (select shop from orders union all select shop from shops)", "orders shops"),
        ("select count(*) as n from orders union all select count(*) from shops", "orders shops"),
        ("select 1 as n from orders", ""),
    ],
)
def test_a_count_comes_from_the_rows_that_it_counts(sql, counted):
    assert inputs(sql)["n"] == {(table, ROWS) for table in counted.split()}


def test_a_column_that_the_engine_names_is_traced_too():
    sql, counted = "select count(*) from orders", {("orders", ROWS)}
    assert inputs(sql, BUILT | {"child": ["count_star()"]}) == {"count_star()": counted}
    assert list(inputs(sql).values()) == [counted]


def test_a_count_of_a_column_comes_from_that_column():
    assert inputs("select count(amount) as n from orders") == {"n": {("orders", "amount")}}


def test_a_name_belongs_to_the_table_that_has_it():
    sql = "select amount, city from orders join shops using (shop)"
    assert inputs(sql) == {"amount": {("orders", "amount")}, "city": {("shops", "city")}}
    assert inputs(sql, built={})["city"] == {("orders", OTHER), ("shops", OTHER)}


def test_the_keys_of_an_outer_join_are_told_from_the_value():
    city = links("select s.city from orders as o left join shops as s on o.shop = s.shop")["city"]
    assert (city.inputs, city.join_keys) == ({("shops", "city")}, {("orders", "shop"), ("shops", "shop")})


@pytest.mark.parametrize(
    ("sql", "names"),
    [
        ("select * exclude (amount) from orders", "id shop"),
        ("select * rename (amount as paid) from orders", "id shop paid"),
        ("with a as (select * exclude (amount) from orders) select * from a", "id shop"),
        ("select * exclude (amount) from orders union all by name from orders", "id amount shop"),
    ],
)
def test_a_column_that_a_star_leaves_out_is_not_passed_on(sql, names):
    assert list(inputs(sql)) == names.split()
    lineage, _ = with_child(sql)
    reached = [
        name for one in of_column(lineage, lineage.project.nodes["orders"], "amount").models for name in one.columns
    ]
    assert reached == [name for name in names.split() if name in ("amount", "paid")]


def test_a_documented_column_that_the_table_lacks_is_not_named():
    assert list(inputs("from orders", documented=["ghost"])) == BUILT["orders"]
    assert list(inputs("from orders", built={}, documented=["ghost"])) == ["ghost", OTHER]
    assert links("select ghost from orders")["ghost"].is_untraced


def test_before_a_build_a_source_has_the_columns_that_its_readers_name():
    source, everything = node("orders", kind="source"), node("everything", "from orders", ["orders"])
    columns = Columns(lineage_of(source, everything, node("one", "select amount from orders", ["orders"])), {})
    assert (list(columns.of(source)), columns.is_complete(source)) == (["amount", OTHER], False)
    assert columns.of(everything)["amount"].inputs == {("orders", "amount")}


def test_a_column_of_sql_that_cannot_be_read_may_come_from_any():
    assert inputs("select (((", BUILT | {"child": ["x"]}) == {"x": {("orders", ANY), ("shops", ANY)}}


@pytest.mark.parametrize("seed", range(2))
def test_every_column_of_random_sql_exists_in_the_built_table(seed):
    shapes, sources = Shapes(seed), ["people", "members", "towns"]
    nodes = [node(name, kind="source") for name in sources]
    for number in range(60):
        start = shapes.random.choice([nodes[0], *nodes[-2:]]).name
        nodes.append(node(f"m{number}", shapes.model(f"m{number}", start), dict.fromkeys([start, *sources])))
    built = {each.id: [name.lower() for name in shapes.columns(each.name)] for each in nodes}
    columns = Columns(lineage_of(*nodes), built)
    named = {(each.id, name) for each in nodes for name in columns.of(each)}
    linked = {
        origin for each in nodes for found in columns.of(each).values() for origin in found.inputs | found.join_keys
    }
    code = {each.id: each.code for each in nodes}
    phantoms = [(name, code[table]) for table, name in named | linked if name not in [*built[table], ANY, ROWS, OTHER]]
    assert phantoms == []
    assert len(linked) > 30
