"""What a model's SQL is proven to need of its inputs, and that DuckDB agrees."""

import random
import re
from datetime import date, timedelta
from pathlib import Path

import duckdb
import pytest
import sqlglot
from sqlglot import exp

from layergate.partitions.model import analyse
from layergate.partitions.sql import obstacles
from layergate.partitions.sql.calls import Binding
from layergate.partitions.sql.proof import prove
from layergate.partitions.sql.template import Template, placeholder_of, read_call
from layergate.project.config import Config
from layergate.project.graph import Project
from layergate.project.nodes import Node, Relation
from layergate.warehouse.duck import DuckDB

TABLES = {
    "a": "k int, n int, dt date, day date, ts timestamp, tz timestamptz",
    "b": "k int, m int, dt date",
    "z": "k int, v int, valid_from date, valid_to date",
}
FIRST, DAYS = date(2024, 3, 1), 8
AS_OF = "z.k = a.k and z.valid_from <= a.dt and a.dt < z.valid_to"
WHOLE = "whole"

# `<a>` is layergate_days(ref('a')), and `[a]` is ref('a'). An obstacle, or WHOLE, stands for all of the table.
CASES = {
    "a star": ("select * from <a>", {"a": "dt"}),
    "groups": ("select dt, k, sum(n) from <a> where n > 1 group by all having count(*) > 0", {"a": "dt"}),
    "distinct": ("select distinct dt, k from <a> order by 2", {"a": "dt"}),
    "another column": ("select k, day as dt from <a>", {"a": "day"}),
    "through CTEs": ("with x as (select k, day as d from <a>), y as (from x) select k, d as dt from y", {"a": "day"}),
    "a CTE named as its table": ("with a as (select * from <a>) select k, dt from a", {"a": "dt"}),
    "star replace": ("select * replace (day as dt) from <a>", {"a": "day"}),
    "a cast": ("select ts::date as dt, count(*) from <a> group by 1", {"a": "ts"}),
    "a cast with a zone": ("select cast(tz as date) as dt, k from <a>", {"a": "tz"}),
    "a dimension": ("select a.dt, m from <a> a join [b] b using (k)", {"a": "dt", "b": WHOLE}),
    "a literal name": ("select a.dt, m from <a> a join b using (k)", {"a": "dt", "b": WHOLE}),
    "an unused CTE": ("with x as (from [b]) select dt from <a>", {"a": "dt"}),
    "a join on the day": ("select dt, n, m from <a> a left join <b> b using (k, dt)", {"a": "dt", "b": "dt"}),
    "three joined on the day": ("select dt, n from <a> a left join <b> b using (dt) join <b> c using (dt)", {"a": "dt", "b": "dt"}),
    "a default from another day": ("select coalesce(a.dt, b.dt) as dt from <a> a join <b> b using (k)", {"a": obstacles.COMPUTED, "b": obstacles.COMPUTED}),
    "a join in where": ("select b.dt, n from <a> a, <b> b where a.day = b.dt", {"a": "day", "b": "dt"}),
    "a full join": ("select dt, n, m from <a> a full join <b> b using (dt)", {"a": "dt", "b": "dt"}),
    "an anti join": ("select dt, n from <a> a anti join <b> b on a.dt = b.dt and a.k = b.k", {"a": "dt", "b": "dt"}),
    "a union": ("select dt, n from <a> union all select dt as d, m from <b>", {"a": "dt", "b": "dt"}),
    "a union by position": ("select day as dt, k from <a> except select dt as d, k from <b>", {"a": "day", "b": "dt"}),
    "a union with a whole table": ("select dt, n from <a> union select dt, m from [b]", {"a": "dt", "b": WHOLE}),
    "a window within the day": ("select dt, sum(n) over (partition by k, dt) from <a>", {"a": "dt"}),
    "a named window": ("select dt, sum(n) over w from <a> window w as (partition by dt)", {"a": "dt"}),
    "a range of days": ("select dt, sum(n) over (order by dt range between interval 2 day preceding and current row) from <a>", {"a": "dt-2"}),
    "a window join": ("select b.dt, count(distinct a.k) from <b> b join <a> a on a.dt between b.dt - 2 and b.dt group by 1", {"a": "dt-2", "b": "dt"}),
    "a strict window join": ("select b.dt, n from <b> b left join <a> a on a.dt > b.dt - interval 3 day and a.dt <= b.dt", {"a": "dt-2", "b": "dt"}),
    "a window join on a timestamp": ("select b.dt, n from <b> b join <a> a on a.ts > b.dt - 2 and a.ts < b.dt + 1", {"a": "ts-2", "b": "dt"}),
    "the day before": ("select b.dt, n from <b> b left join <a> a on a.dt = b.dt - 1", {"a": "dt-1", "b": "dt"}),
    "an as-of join": (f"select a.dt, v from <a> a left join <z> z on {AS_OF}", {"a": "dt", "z": "valid"}),
    "an as-of join through a CTE": (f"with z as (from <z>) select a.dt, v from <a> a join z on {AS_OF}", {"a": "dt", "z": "valid"}),
    "an as-of join that shows the end": (f"select a.dt, z.* from <a> a join <z> z on {AS_OF}", {"a": "dt", "z": "valid+end"}),
    "an as-of join to a whole calendar": (f"select a.dt, v from [a] a join <z> z on {AS_OF}", {"a": WHOLE, "z": obstacles.NO_CALENDAR}),
    "an inclusive end": ("select a.dt, v from <a> a join <z> z on a.dt between valid_from and valid_to", {"a": "dt", "z": obstacles.NOT_JOINED}),
    "a join off the day": ("select a.dt, m from <a> a join <b> b using (k)", {"a": "dt", "b": obstacles.NOT_JOINED}),
    "a join on the day or another": ("select a.dt, m from <a> a join <b> b on a.dt = b.dt or a.k = b.k", {"a": "dt", "b": obstacles.NOT_JOINED}),
    "the day after": ("select b.dt, n from <b> b join <a> a on a.dt = b.dt + 1", {"a": obstacles.NOT_JOINED, "b": "dt"}),
    "all earlier days": ("select b.dt, sum(n) from <b> b join <a> a on a.dt <= b.dt group by 1", {"a": obstacles.NOT_JOINED, "b": "dt"}),
    "the nearest row, then the day": ("select a.dt, m from <a> a asof join <b> b on a.n >= b.m where a.dt = b.dt", {"a": "dt", "b": obstacles.NOT_JOINED}),
    "the day of an optional side": ("select b.dt, n from <a> a left join <b> b using (k)", {"a": obstacles.COMPUTED, "b": obstacles.COMPUTED}),
    "a CTE that is also read whole": ("with x as (from <a>) select dt, n / (select sum(n) from x) from x", {"a": obstacles.SUBQUERY}),
    "a subquery in where": ("select dt from <a> where k in (select k from <b>)", {"a": "dt", "b": obstacles.SUBQUERY}),
    "a running total": ("select dt, sum(n) over (order by dt) from <a>", {"a": obstacles.WINDOW}),
    "a frame of rows": ("select dt, sum(n) over (order by dt rows 2 preceding) from <a>", {"a": obstacles.WINDOW}),
    "a frame that looks ahead": ("select dt, sum(n) over (order by dt range between interval 1 day preceding and interval 1 day following) from <a>", {"a": obstacles.WINDOW}),
    "a dedupe": ("select * from <a> qualify row_number() over (partition by k order by dt) = 1", {"a": obstacles.WINDOW}),
    "a window by the other day": ("select day as dt, count(*) over (partition by a.dt) from <a> a", {"a": obstacles.WINDOW}),
    "distinct on": ("select distinct on (k) k, dt from <a> order by k, dt", {"a": obstacles.DISTINCT_ON}),
    "a limit": ("select * from (select * from <a> order by n limit 3)", {"a": obstacles.LIMIT}),
    "a rollup": ("select dt, sum(n) from <a> group by rollup (dt)", {"a": obstacles.ROLLUP}),
    "the newest day": ("select max(dt) as dt, k from <a> group by k", {"a": obstacles.COMPUTED}),
    "a month": ("select date_trunc('month', dt)::date as dt, sum(n) from <a> group by 1", {"a": obstacles.COMPUTED}),
    "a shifted day": ("select dt - 1 as dt, n from <a>", {"a": obstacles.COMPUTED}),
    "columns renamed by position": ("select dt from <a> t (k, n, day, dt)", {"a": "day"}),
    "a date function": ("select date(ts) as dt, k from <a>", {"a": "ts"}),
    "distinct on the day": ("select distinct on (k, dt) k, dt, n from <a> order by k, dt, n", {"a": "dt"}),
    "a dedupe within the day": ("select * from <a> qualify rank() over (partition by k, dt order by n) = 1", {"a": "dt"}),
    "a window that extends another": ("select dt, max(n) over v from <a> window w as (partition by k), v as (w order by dt range interval '6' day preceding)", {"a": "dt-6"}),
    "a calendar of its own days": ("select d.dt, count(distinct a.k) from (select distinct dt from <b>) d join <a> a on a.dt between d.dt - interval '6' day and d.dt group by d.dt", {"a": "dt-6", "b": "dt"}),
    "a full join written out": ("select coalesce(a.dt, b.dt) as dt, n, m from <a> a full join <b> b on a.dt = b.dt", {"a": "dt", "b": "dt"}),
    "two stars": ("select a.*, b.* from <a> a left join <b> b on a.dt = b.dt", {"a": "dt", "b": "dt"}),
    "a date joined to a zoned timestamp": ("select b.dt, n from <b> b join <a> a on a.tz::date = b.dt", {"a": "tz", "b": "dt"}),
    "functions that sqlglot does not know": ("select dt, product(n), list_sum(list(k)), bit_count(max(k)) from <a> group by all", {"a": "dt"}),
    "operators": ("select dt, {'x': n}.x, [x for x in [n, k]], list_transform([n, k], lambda x: x + 1)[1:], k::json ->> '$.x', n ** 2 // 3, k::text ilike '1%' from <a>", {"a": "dt"}),
    "a list turned into rows": ("select unnest(string_split(n::text, ',')) as part, dt from <a>", {"a": "dt"}),
    "a series for each row": ("select dt, i from <a> a, range(a.n) as r (i)", {"a": "dt"}),
    "a subquery of a dimension": ("select dt from <a> where k in (select k from [b])", {"a": "dt", "b": WHOLE}),
    "a recursive dimension": ("with recursive r as (select k from [b] union select k - 1 from r where k > 0) select dt from <a> join r using (k)", {"a": "dt", "b": WHOLE}),
    "the nearest row of a dimension": ("select dt, m from <a> a asof left join (select distinct k, dt, k as m from [b]) b using (k, dt)", {"a": "dt", "b": WHOLE}),
    "the nearest row, by using": ("select dt, m from <a> a asof left join (select distinct k, dt, k as m from <b>) b using (k, dt)", {"a": "dt", "b": obstacles.NOT_JOINED}),
    "row_number with a frame": ("select dt, row_number() over (partition by k order by dt range interval 1 day preceding) from <a>", {"a": obstacles.WINDOW}),
    "an unknown function with a frame": ("select dt, fill(n) over (order by dt range interval 1 day preceding) from <a>", {"a": obstacles.WINDOW}),
    "an alias that a column shadows": ("select day as dt, count(*) over (partition by dt) from <a>", {"a": obstacles.WINDOW}),
    "a cast that only sqlglot names dt": ("select dt::date, day as dt from <a>", {"a": obstacles.COMPUTED}),
    "a union that gives dates a zone": ("select dt from <b> union all select tz from <a>", {"a": obstacles.COMPUTED, "b": obstacles.COMPUTED}),
    "a lateral subquery": ("select a.dt, m from <a> a, lateral (select m from <b> b where b.dt <= a.dt)", {"a": "dt", "b": obstacles.NOT_JOINED}),
    "a natural join": ("select dt from <a> a natural join <b> b", {"a": obstacles.UNREADABLE, "b": obstacles.UNREADABLE}),
    "a positional join": ("select a.dt, m from <a> a positional join [b] b", {"a": obstacles.UNREADABLE, "b": WHOLE}),
    "using after a comma": ("select a.dt from <a> a, [b] b join <b> c using (dt)", {"a": obstacles.UNREADABLE, "b": obstacles.UNREADABLE}),
    "new names over distinct on": ("select dt from (select distinct on (dt) dt, day from <a> order by dt, day) t (day, dt)", {"a": obstacles.UNREADABLE}),
    "a union that sqlglot takes for a key": ("select dt, sum(n) from <a> group by all union (select dt, m from <b>)", {"a": obstacles.UNREADABLE, "b": obstacles.UNREADABLE}),
    "a pivot": ("select * from (select dt, k, n from <a>) pivot (sum(n) for k in (0, 1))", {"a": obstacles.UNREADABLE}),
    "a sample": ("select dt from <a> using sample 3", {"a": obstacles.LIMIT}),
    "a pattern of columns": ("select columns('day') as dt, dt from <a>", {"a": obstacles.UNREADABLE}),
    "a struct turned into columns": ("select unnest({'dt': day}), dt from <a>", {"a": obstacles.UNREADABLE}),
    "recursion": ("with recursive r as (select dt, n from <a> union select dt, n - 1 from r where n > 0) from r", {"a": obstacles.UNREADABLE}),
}  # fmt: skip


@pytest.fixture
def warehouse():
    with duckdb.connect() as connection:
        for name, columns in TABLES.items():
            connection.execute(f"create table {name} ({columns})")
        yield DuckDB(connection)


def node(name, **fields):
    relation = Relation("memory", "main", name)
    return Node(name, name, "model", "", "", "table", relation, in_sql=f'"memory"."main"."{name}"', **fields)


def model_of(warehouse, sql, **fields):
    calls = []

    def call(found):
        calls.append(read_call("days", {"input": node(found[1]).in_sql}))
        return f"({placeholder_of(len(calls) - 1)})"

    text = re.sub(r"\[(\w)\]", lambda found: node(found[1]).in_sql, re.sub(r"<(\w)>", call, sql))
    return analysed(warehouse, Template(text, calls, warehouse.dialect), **fields)


def analysed(warehouse, template, **fields):
    model = node("model", parents=tuple(TABLES), loads="days", **fields)
    project = Project("shop", Path(), Config(), {each.id: each for each in [model, *map(node, TABLES)]})

    def macros_of(names):
        return [body for found in warehouse.functions(names).values() for body in found.pasted]

    return analyse(project, model, template, lambda table: warehouse.columns(table.sql), macros_of)


def needs(model):
    def said(binding):
        valid = "valid+end" if binding.reads_until else "valid"
        return (valid if binding.until else binding.column) + (f"-{binding.before}" if binding.before else "")

    whole = {table.name: WHOLE if why == obstacles.NOT_DECLARED else why for table, why in model.whole.items()}
    return {read.table.name: said(read.binding) for read in model.daily} | whole


@pytest.mark.parametrize(("sql", "expected"), CASES.values(), ids=CASES)
def test_the_proof_finds_what_a_day_needs(warehouse, sql, expected):
    assert needs(model_of(warehouse, sql)) == expected


def fill(warehouse, rng):
    def day():
        return FIRST + timedelta(rng.randrange(DAYS))

    def number():
        return rng.randrange(3)

    rows = {
        "a": lambda: f"{number()}, {number()}, '{day()}', '{day()}', '{day()} {number() * 11}:00', '{day()} 12:00'",
        "b": lambda: f"{number()}, {number()}, '{day()}'",
        "z": lambda: f"{number()}, {number()}, '{day()}', '{day()}'",
    }
    for name, row in rows.items():
        warehouse.run(f"delete from {name}; insert into {name} values {', '.join(f'({row()})' for _ in range(25))}")


@pytest.mark.parametrize("name", [name for name, (_, found) in CASES.items() if any(len(v) < 10 and v != WHOLE for v in found.values())])  # fmt: skip
def test_a_day_comes_out_the_same_from_only_the_rows_that_it_is_proven_to_need(warehouse, name):
    model, rng = model_of(warehouse, CASES[name][0]), random.Random(name)
    for _ in range(4):
        fill(warehouse, rng)
        day = f"date '{FIRST + timedelta(rng.randrange(DAYS))}'"
        query = f"select * from ({model.template.standalone(is_run=True)}) where dt = {day} order by all"
        expected = warehouse.rows(query)
        for read in (read for read in model.daily if read.table not in model.whole):
            found = read.binding
            needed = f"{found.column}::date between {day} - {found.before} and {day}"
            needed = f"{found.column} <= {day} and {day} < {found.until}" if found.until else needed
            warehouse.run(f"delete from {read.table.sql} where not ({needed})")
            if found.until and not found.reads_until:
                warehouse.run(f"update {read.table.sql} set {found.until} = '9999-12-31'")
        assert warehouse.rows(query) == expected


@pytest.mark.parametrize(
    "add",
    [
        pytest.param(lambda query: query.select(type("Novel", (exp.Expression,), {})(), copy=False), id="a node type"),
        pytest.param(lambda query: query.set("novel", exp.true()), id="a clause"),
        pytest.param(lambda query: query.find(exp.Join).set("novel", True), id="an argument of a join"),
        pytest.param(lambda query: query.find(exp.Join).set("kind", "NOVEL"), id="a kind of join"),
    ],
)
def test_what_a_later_sqlglot_adds_is_read_whole(add):
    def bindings():
        return [read.need.binding for read in prove(query, "dt", lambda table: {"dt": "DATE"}, "duckdb").reads]

    query = sqlglot.parse_one("select a.dt from a join b on a.dt = b.dt")
    assert bindings() == [Binding("dt"), Binding("dt")]
    add(query)
    assert bindings() == [None, None]


@pytest.mark.parametrize(
    ("dialect", "sql", "expected"),
    [
        ("duckdb", "select 1 from a, lateral query_table('b')", ["a", "query_table('b')"]),
        ("duckdb", "select 1 from query_table(main.b)", ["query_table(main.b)"]),
        ("duckdb", "select 1 from a, novel(a.k)", ["a", "novel(a.k)"]),
        ("duckdb", "select 1 from a, range(a.k), json_each(j), unnest(l)", ["a"]),
        ("duckdb", "select 1 from range((select max(k) from b))", ["b"]),
        ("duckdb", "with recursive b as (from b) from b", ["b"]),
        ("duckdb", "with recursive b as (from b union from b) from b", ["b"]),
        ("duckdb", 'with "B" as (select 1) from b', []),
        ("postgres", 'with "B" as (select 1) select 1 from b', ["b"]),
        ("postgres", "select 1 from a, lateral own.generate(a.k), rows from (novel(1))", ["a", "novel(1)", "own.generate(a.k)"]),
    ],
)  # fmt: skip
def test_all_that_is_not_known_to_come_from_the_query_itself_is_read(dialect, sql, expected):
    reads = prove(sqlglot.parse_one(sql, dialect=dialect), "dt", lambda table: {}, dialect).reads
    assert sorted({read.table.this.sql(dialect).lower() for read in reads}) == expected


@pytest.mark.parametrize("place", ["warehouse", "header"])
@pytest.mark.parametrize(
    ("body", "need"),
    [
        ("case when x like '1%' then [x, 'a'] end", "dt"),
        ("(select max(y) over () from (select x as y))", "dt"),
        ("count(x) over ()", obstacles.MACRO),
        ("unnest({'dt': x})", obstacles.MACRO),
    ],
)
def test_a_macro_is_cheap_unless_it_hides_more_than_a_function_can_do(warehouse, place, body, need):
    creating = f"create macro own(x) as {body};"
    if place == "warehouse":
        warehouse.run(creating)
    calls, header = [read_call("days", {"input": node("a").in_sql})], creating if place == "header" else ""
    template = Template(f"select own(n::text), dt from ({placeholder_of(0)})", calls, warehouse.dialect, header=header)
    assert needs(analysed(warehouse, template)) == {"a": need}


@pytest.mark.parametrize("macro", ["rolling", "breakdown"])
def test_only_a_summary_of_timestamps_has_a_fingerprint_that_depends_on_the_type_of_its_day(warehouse, macro):
    arguments = {"rolling": {"sums": "m", "windows": 2}, "breakdown": {"by": "k", "measures": {"m": "sum(m)"}}}[macro]
    template = Template(
        placeholder_of(0), [read_call(macro, {"input": node("b").in_sql, **arguments})], warehouse.dialect
    )

    def signature(kind):
        warehouse.run(f"alter table b alter dt type {kind}")
        model = analysed(warehouse, template)
        assert needs(model) == {"b": "dt-1" if macro == "rolling" else "dt"}
        return model.template.calls[0].signature

    of_arguments = template.calls[0].signature
    assert signature("date") == of_arguments
    assert of_arguments != signature("timestamp") != signature("timestamptz") != of_arguments


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        ("SELECT dt,\n  'x' as k -- why\nFROM /* the orders */ <a>", True),
        ("select dt, 'X' as k from <a>", False),
        ("select dt, 'x ' as k from <a>", False),
        ("select dt, 'x' as k from <b>", False),
    ],
)
def test_the_fingerprint_ignores_only_comments_and_layout(warehouse, other, is_same):
    first = model_of(warehouse, "select dt, 'x' as k from <a>")
    assert (model_of(warehouse, other).fingerprint == first.fingerprint) == is_same


@pytest.mark.parametrize(
    ("sql", "restate", "days"),
    [
        ("select dt from <a>", None, None),
        ("select dt, now() from <a>", None, 0),
        ("select dt, current_date from <a>", "all", None),
        ("select dt from <a>", "30d", 30),
    ],
)
def test_a_model_that_reads_the_clock_restates_nothing_unless_told_to(warehouse, sql, restate, days):
    assert model_of(warehouse, sql, restate=restate).restate_days == days


def test_sql_that_cannot_be_parsed_reads_everything(warehouse):
    model = model_of(warehouse, "select dt from <a> where where")
    assert (model.is_parsed, model.traces_day, {table.name for table in model.whole}) == (False, False, set(TABLES))
