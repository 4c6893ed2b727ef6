"""Random queries that move a marker about. DuckDB says which of them run, and where the marker ends up."""

import random

import duckdb

MARKER = "zqmarker"
TABLES = f"""
create table people as select 1 as id, 'Oslo' as city, '{MARKER[:2]}' || '{MARKER[2:]}' as email, 'x' as note;
create table members as select 1 as id, email, 'Bergen' as city, 'y' as note from people;
create table towns as select 1 as id, 'Oslo' as city, 'n' as x, 'm' as x_1;
"""
"""`email` is pii. `people` and `towns` are sources that list no other column, and `members` is a seed."""

NAMES = ["x", "y", "x_1", "city", "note", "id", "t", "u", "s", "city_1"]
EXPRESSIONS = [
    "{a}", "t.{a}", "({a})", "upper({a}::text)", "{a}::text", "{a}::text || {b}::text", "({a}::text).upper()",
    "{a}.upper()", "t.{a}.lower()", "(select upper(email) from people).lower()",
    "[{a}]", "[{a}][1]", "{{'{x}': {a}}}", "{{'k': {a}}}.k", "row({a}, {b})", "t",
    "struct_pack({x} := {a})", "to_json(t)", "t::text", "unnest([{a}])", "unnest({{'{x}': {a}, 'k': 1}})",
    "unnest({a})", "unnest([{{'{x}': {a}}}], recursive := true)", "unnest(string_split({a}::text, '@'))", "unnest(t)",
    "(select {a})", "(select max({a}::text) from towns)", "(select max(email) from people)", "(from (values ({a})))",
    "(select t.{a} from towns as t2 limit 1)", "(select to_json(m) from members m)", "(select {a} from towns t)",
    "case when true then {a} end", "coalesce(null, {a})", "first({a}) over ()", "lag({a}, 0) over (order by {b})",
    "list_transform([1], v -> {a})", "list_transform([{a}], lambda v: v)", "[v for v in [{a}]]", "map([1], [{a}])",
    "concat(*columns(*))", "struct_pack(*columns(*))", "columns('{c}')", "columns(*)::text", "#1", "#2", "#3",
    "{a}.{x}", "t.{a}.{x}", "({a}).{x}", "{a}['{x}']", "upper({a} -> '$')", "{x}", "alias.{x}", "'safe'", "1",
    "array(select {a})", "if(true, {a}, null)", "format('{{}}', {a})", "try({a})", "{a} collate nocase",
]  # fmt: skip
STARS = [
    "*", "*", "t.*", "* exclude ({a})", "* exclude (t.{a})", "* replace ({b} as {a})", "* rename ({a} as {x})",
    "{a}.*", "columns(*)", "* like '%{c}%'", "* ilike '%{c}%'", "columns('({c}).*') as \"\\1\"",
]  # fmt: skip
JOINED = [
    "{other} as u", "{query} as u", "unnest([{a}]) as u({x})", "unnest([{a}]) as u", "unnest([{a}])", "range(1) u({x})",
    "(values ({a})) as u({x})", "(values (1, {a})) as u({x})", "(values ({a}))", "lateral (select {e}) as u",
    "lateral (select {e} as {x}) as u", "(select t.*) as u", "unnest([{a}]) with ordinality as u({x})",
    "{other} as u({x}, {y})", "query_table('people') as u", "json_each(to_json(t)) as u",
    "({other} as u join {other} as w using (id))",
]  # fmt: skip
JOINS = [
    ", {joined}", "cross join {joined}", "left join {joined} on true", "join {joined} using ({a})",
    "full join {joined} using ({a})", "natural full join {joined}", "positional join {joined}",
    "right join {joined} using ({x})", "semi join {joined} on true",
]  # fmt: skip
QUERIES = [
    *["select {items} from {query} as t"] * 6,
    *["select {items} from {query} as t {join}"] * 6,
    "select * from {query} as t {join}",
    "select * from {query} as t join {query} as u using ({a})",
    "select {x} from {query} as t {join}",
    "select {items} from {query} as t({x}, {y})",
    "select * from {query} as t({x})",
    "from {query} as t select {items}",
    "with t as (from {query}) select {items} from t",
    "with t({x}, {y}) as (from {query}) select * from t",
    "with towns as (from {query}) select {items} from towns as t",
    "select {e} as {x}, {x} as {y} from {query} as t",
    "select s.* from (select {{'{x}': {a}, 'k': {b}}} as s from {query})",
    "select {items} from {query} as t union all select {items} from {query} as t",
    "select {a}::text as {x}, {b}::text as {y} from {query} union all select {b}::text, {a}::text from {query}",
    "from {query} union all from {other}",
    "from {other} union all from {query}",
    "from {query} union all from {query}",
    "from {other} union all by name select {items} from {query} as t",
    "select {x}, max({a}) from {query} as t group by all",
    "select {x} from (select {items} from {query} as t)",
    "select {x}_1 from (select {items}, {a} as {x}, {b} as {x} from {query} as t)",
    "pivot {query} on {a} using first({b})",
    "select {x} from (pivot {query} on {a} using first({b}))",
    "from {query} pivot (first({a}) for {b} in ('Oslo' as {x}))",
    "unpivot {query} on {a} into name {x} value {y}",
    "from {query} unpivot ({x} for {y} in ({a}))",
    "from (summarize from {query})",
    "with recursive r(n, x, y, s) as (select 0, '', '', {a}::text from {query} "
    "union all select n + 1, y, s, s from r where n < 3) select n, {x} from r",
]


class Shapes:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.database = duckdb.connect(config={"threads": 1})
        self.database.execute(TABLES)

    def model(self, name, start):
        """The SQL of a new table that reads `start` through up to three random queries."""
        query = f"select * from {start}"
        for _ in range(self.random.randint(1, 3)):
            query = self._around(start if query == f"select * from {start}" else f"({query})", name)
        return query

    def marked_columns(self, table):
        result = self.database.execute(f"select columns(*)::text from {table}").fetchall()
        return [name for i, name in enumerate(self.columns(table)) if any(MARKER in str(r[i]).lower() for r in result)]

    def columns(self, source):
        return self.database.sql(f"from {source}").columns

    def _around(self, query, name):
        columns = self.columns(query)
        while True:
            sql = self._filled(self.random.choice(QUERIES), query, columns)
            try:
                self.database.execute(f"create or replace table {name} as {sql}")
                [(rows,)] = self.database.execute(f"select count(*) from ({sql})").fetchall()
            except duckdb.Error:
                continue
            if 0 < rows < 50 and len(self.columns(name)) < 30:
                return sql

    def _filled(self, text, query, columns):
        choose = self.random.choice

        def item():
            if self.random.random() < 0.3:
                return choose(STARS)
            return choose(EXPRESSIONS) + (" as {x}" if self.random.random() < 0.75 else "")

        def column():
            name = "email" if "email" in columns and self.random.random() < 0.3 else choose(columns)
            return name if name.isidentifier() and name != "unnest" else '"' + name.replace('"', '""') + '"'

        def fill(part):
            return self._filled(part, query, columns)

        makers = {
            "a": column,
            "b": column,
            "c": lambda: choose("eixo"),
            "x": lambda: choose(NAMES),
            "y": lambda: choose(NAMES),
            "e": lambda: fill(choose(EXPRESSIONS)),
            "items": lambda: ", ".join(fill(item()) for _ in range(self.random.randint(1, 3))),
            "query": lambda: query,
            "other": lambda: choose(["people", "members", "towns"]),
            "join": lambda: fill(choose(JOINS)),
            "joined": lambda: fill(choose(JOINED)),
        }
        return text.format_map({key: make() for key, make in makers.items() if f"{{{key}}}" in text})
