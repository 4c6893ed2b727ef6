"""Writes random models. Each gives the same rows whatever order the engine reads its inputs in.

Every query has the columns `k`, `n`, `dt` and `seen`, in any order, and the last two are days or moments of any type.
So any query fits wherever a table does, and the same few names shadow each other all the time.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count

from layergate.partitions.sql.template import placeholder_of, read_call
from partitions.queries.tables import TABLES

NAMES = ("k", "n", "dt", "seen")
AGGREGATES = ("sum({})", "count({})", "min({})", "max({})", "bit_xor({})", "sum({0}) filter (where {0} > 2)")
RANKS = ("rank()", "dense_rank()", "percent_rank()", "cume_dist()")
BY_POSITION = ("row_number()", "ntile(2)", "lag({})", "lead({})", "first_value({})", "last_value({})", "nth_value({}, 2)")  # fmt: skip


def in_sql(table):
    return f'"main"."{table}"'


@dataclass(frozen=True)
class Value:
    sql: str
    kind: str


@dataclass(frozen=True)
class Rows:
    """A query, or something that can follow `from`."""

    sql: str
    columns: dict


@dataclass
class Scope:
    """The sources of one SELECT."""

    sql: str
    sources: dict
    bare: set
    """The columns that need no alias before them."""
    conditions: list = field(default_factory=list)


class Grammar:
    def __init__(self, rng, is_duckdb):
        self.rng, self.is_duckdb = rng, is_duckdb
        self.calls, self.tables, self.ctes, self.numbers = [], [], {}, count()
        # Each model favours a few of the rare choices, so that those also meet each other.
        self.favour = defaultdict(lambda: 8 if rng.random() < 0.12 else 1)

    def model(self):
        if self.is_duckdb and self.chance(0.03):  # names repeat, and the first `dt` is the day
            scope = self.scope(1)
            first = self.one("", "", f"{self.day(scope).sql}, ", f"{self.day(scope).sql} as dt, ")
            return f"select {first}* from {scope.sql} where {' and '.join(['true', *scope.conditions])}"
        return self.query(self.pick({0: 5, 1: 5, 2: 1})).sql

    def chance(self, share):
        return self.rng.random() < (share * self.favour[share] if share < 0.1 else share)

    def pick(self, weights, **duckdb_only):
        weights = weights | duckdb_only if self.is_duckdb else weights
        return self.rng.choices(
            list(weights),
            [w * self.favour[each] if w <= 2 and not isinstance(each, int) else w for each, w in weights.items()],
        )[0]

    def one(self, *choices):
        return self.rng.choice(choices)

    def name(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    # Queries

    def query(self, depth, order=None):
        """`order` is that of its columns, if that matters."""
        form = self.pick({"select": 14, "set": 2, "with": 3} if depth else {"select": 1})
        return {"select": self.select, "set": self.set_operation, "with": self.with_ctes}[form](depth, order)

    def set_operation(self, depth, order):
        word = self.pick({"union all": 4, "union": 2, "except": 1, "except all": 1, "intersect": 1, "intersect all": 1}, **{"union all by name": 2})  # fmt: skip
        first = self.query(self.one(0, 0, depth - 1), order)
        swapped = [{"dt": "seen", "seen": "dt"}.get(name, name) for name in first.columns]
        its_order = None if "name" in word else self.one(swapped, *[list(first.columns)] * 3)
        second = self.query(0, its_order)
        theirs = [second.columns[name] for name in its_order or first.columns]
        kinds = {name: _wider(kind, other) for (name, kind), other in zip(first.columns.items(), theirs, strict=True)}
        limit = " order by 1, 2, 3, 4 limit 5" * self.chance(0.05)
        halves = (self.bracketed(first.sql), self.bracketed(second.sql))
        return Rows(f"{halves[0]} {word} {halves[1]}{limit}", kinds)

    def bracketed(self, sql):
        is_needed = any(word in sql for word in ("order by 1", ", 1, 2", "with ", "union", "except", "intersect"))
        return f"({sql})" if is_needed or self.chance(0.5) else sql

    def with_ctes(self, depth, order):
        outer, parts, is_recursive = dict(self.ctes), {}, self.chance(0.1)
        for _ in range(self.one(1, 1, 2)):
            name = self.one(self.name("t"), self.name("t"), "t", "a", "b")
            if name in parts:
                continue
            body = self.query(depth - 1)
            if is_recursive and name not in TABLES and name != "t":
                step = {"n": "n - 4", "dt": self.one("dt", "dt + 1" if body.columns["dt"] == "date" else "dt")}
                again = ", ".join(step.get(column, column) for column in body.columns)
                body = Rows(f"({body.sql}) union select {again} from {name} where n between 4 and 12", body.columns)
            listed, self.ctes[name] = self.renaming(body.columns)
            parts[name] = f"{name}{listed} as {self.pick({'': 8, 'materialized ': 1})}({body.sql})"
        body, self.ctes = self.select(depth - 1, order), outer
        return Rows(f"with {'recursive ' * is_recursive}{', '.join(parts.values())} {body.sql}", body.columns)

    def renaming(self, columns):
        """Now and then, a list of new names that swaps the two days."""
        if not self.chance(0.06) or "dt" not in columns:
            return "", columns
        swapped = {{"dt": "seen", "seen": "dt"}.get(name, name): kind for name, kind in columns.items()}
        return f" ({', '.join(swapped)})", swapped

    def select(self, depth, order):
        scope = self.scope(depth)
        form = self.pick({self.plain: 6, self.starred: 2, self.grouped: 4, self.windowed: 5, self.numbered: 3, self.distinct_on: 1})  # fmt: skip
        if self.chance(0.2):
            scope.conditions.append(self.condition(scope))
        where = f" where {' and '.join(scope.conditions)}" if scope.conditions else ""
        rows = form(scope, f"from {scope.sql}{where}", order or self.rng.sample(NAMES, 4), is_fixed=bool(order))
        if form != self.distinct_on and self.chance(0.05):
            limit = self.one("", "limit 4", "offset 2", "fetch first 3 rows only", f"limit ({self.scalar(None)})")
            return Rows(f"{rows.sql} order by 1, 2, 3, 4 {limit}", rows.columns)
        return rows

    def listed(self, values, order, rest, start=""):
        def item(name):
            sql = values[name].sql
            return sql if sql.rpartition(".")[2] == name and self.chance(0.7) else f"{sql} as {self.one(name, name, name, name.upper())}"  # fmt: skip

        return Rows(f"select {start}{', '.join(map(item, order))} {rest}", {name: values[name].kind for name in order})

    def outputs(self, scope):
        number = Value(self.number(scope), "int")
        return {"k": self.column(scope, "k"), "n": number, "dt": self.day(scope), "seen": self.moment(scope)}

    def plain(self, scope, rest, order, is_fixed):
        values = self.outputs(scope)
        if self.chance(0.06):
            values["n"] = Value(self.one("unnest(array[1, {}])", "generate_series(0, {} % 3)" if not self.is_duckdb else "unnest(range({} % 3))").format(self.column(scope, "n").sql), "int")  # fmt: skip
        return self.listed(values, order, rest, "distinct " * self.chance(0.15))

    def starred(self, scope, rest, order, is_fixed):
        alias = self.rng.choice(list(scope.sources))
        columns = scope.sources[alias]
        if is_fixed or set(columns) != set(NAMES):
            return self.plain(scope, rest, order, is_fixed)
        star, day = "*" if set(NAMES) <= scope.bare and self.chance(0.7) else f"{alias}.*", self.day(scope)
        others = {name: kind for name, kind in columns.items() if name != "dt"}
        swapped = {{"dt": "seen", "seen": "dt"}.get(name, name): kind for name, kind in columns.items()}
        items, columns = {
            "star": (star, columns),
            "replace": (f"{star} replace ({day.sql} as dt)", columns | {"dt": day.kind}),
            "exclude": (f"{star} exclude (dt), {day.sql} as dt", others | {"dt": day.kind}),
            "rename": (f"{star} rename (dt as seen, seen as dt)", swapped),
            "pattern": (f"columns({alias}.*)", columns),
        }[self.pick({"star": 6}, replace=2, exclude=2, rename=1, pattern=0.5)]
        return Rows(f"select {items} {rest}", columns)

    def grouped(self, scope, rest, order, is_fixed):
        values = self.outputs(scope)
        keys = [name for name, share in {"dt": 0.92, "k": 0.5, "seen": 0.3}.items() if self.chance(share)]
        for name in set(NAMES) - {*keys, "n"}:
            values[name] = Value(f"max({values[name].sql})", values[name].kind)
        total = self.one(*AGGREGATES).format(self.column(scope, "n").sql)
        if "dt" in keys and self.chance(0.2):
            total = f"sum({total}) over ({self.window([values[name] for name in keys], values['dt'])})"
        values["n"] = Value(f"({total})::int", "int")
        written = ", ".join(self.pick({values[name].sql: 4, str(order.index(name) + 1): 2, name: 0.5}) for name in keys)
        forms = {"{}": 14, "rollup ({})": 1, "cube ({})": 0.5, "grouping sets (({}), ())": 0.5}
        by = f" group by {self.pick(forms, all=3).format(written)}" if keys else ""
        having = f" having count(*) {self.one('> 1', f'<= ({self.scalar(None)})')}" if self.chance(0.1) else ""
        return self.listed(values, order, rest + by + having)

    def distinct_on(self, scope, rest, order, is_fixed):
        values = self.outputs(scope)
        day = self.one("dt", "dt", values["dt"].sql, str(order.index("dt") + 1), "seen", self.moment(scope).sql)
        keys = ", ".join(self.one([day], ["k", day], ["k", day], ["k"]))
        return self.listed(values, order, f"{rest} order by {keys}, 1, 2, 3, 4", f"distinct on ({keys}) ")

    # Windows

    def window(self, values, day, *, by_position=False):
        """What follows `over`. Only if `by_position` can it tell rows apart that tie."""
        moments = [value for value in values if value.kind != "int"]
        partition = [value.sql for value in values if self.chance(0.25)]
        parts = [f"partition by {', '.join(partition)}"] if partition else []
        key = self.one(day, day, day, *moments)
        unit = self.pick({None: 2, "range": 8, "groups": 1, "rows": 1 if by_position else 0})
        unit = "groups" if unit == "range" and key.kind == "text" else unit
        if unit or self.chance(0.5):
            parts.append(f"order by {key.sql}{self.pick({'': 10, ' desc': 1, ' nulls first': 1})}")
        return " ".join([*parts, *([self.frame(unit)] if unit else [])])

    def frame(self, unit):
        def length(*days):
            number = self.one(*days)
            forms = (f"interval '{number}' day", f"interval '{number} days'", f"interval '{number}' day", f"interval '{number * 30}' hour")  # fmt: skip
            return self.one(*forms) if unit == "range" else number

        start = self.pick({f"{length(1, 2)} preceding": 8, "unbounded preceding": 1, "current row": 1})
        ends = {None: 3, "current row": 4, f"{length(1)} following": 1, "unbounded following": 0.5}
        end = self.pick(ends | ({f"{length(0, 1)} preceding": 1} if start != "current row" else {}))
        exclusion = self.pick({"": 9, " exclude current row": 1, " exclude group": 1, " exclude ties": 1})
        return f"{unit} {f'between {start} and {end}' if end else start}{exclusion}"

    def named(self, window):
        """The window as `over` writes it, and the clause that names it or a part of it."""
        head, _, tail = window.partition("order by")
        forms = {(f"({window})", ""): 6, ("w", f" window w as ({window})"): 1}
        if tail:
            forms[f"(w order by{tail})", f" window w as ({head})"] = 1
            forms["v", f" window w as ({head}), v as (w order by{tail})"] = 0.5
        return self.pick(forms)

    def windowed(self, scope, rest, order, is_fixed):
        """Functions that give rows which tie the same value."""
        values = self.outputs(scope)
        keys = [values["dt"], self.column(scope, "k"), self.moment(scope)]
        if self.chance(0.15):
            keys[0] = Value("dt", values["dt"].kind)
        over, definitions = self.named(self.window(keys, keys[0]))
        function = self.pick({self.one(*AGGREGATES): 5, self.one(*RANKS): 1}).format(self.column(scope, "n").sql)
        call = f"({function} over {over} * 4)::int"
        if self.is_duckdb and self.chance(0.3):
            return self.listed(values, order, f"{rest}{definitions} qualify {call} {self.one('<= 4', '> 12')}")
        if self.chance(0.15):
            call += f" + count(*) over ({self.window(keys, keys[0])})::int"
        return self.listed(values | {"n": Value(call, "int")}, order, rest + definitions)

    def numbered(self, scope, rest, order, is_fixed):
        """Functions that tell rows apart which tie. Only the window's keys are selected, so no tie shows."""
        scope = Scope(scope.sql, scope.sources, set())
        day, key = self.day(scope), self.column(scope, "k")
        window = self.window([day], day, by_position=True)
        if "order by" not in window:
            window += f" order by {day.sql}"
        is_keyed = self.chance(0.6)
        if is_keyed:
            window = window.replace("partition by ", f"partition by {key.sql}, ") if "partition" in window else f"partition by {key.sql} {window}"  # fmt: skip
        key = key if is_keyed else Value("0 + 0", "int")
        over, definitions = self.named(window)
        function = self.pick({self.one(*BY_POSITION): 5, "row_number()": 1, "count({})": 1})
        call = f"({function.format(f'extract(day from ({day.sql})::date)')} over {over})::int"
        values = {"k": key, "n": Value(call, "int"), "dt": day, "seen": day}
        if self.is_duckdb and self.chance(0.25):
            return self.listed(values | {"n": key}, order, f"{rest}{definitions} qualify {call} % 2 = 1")
        return self.listed(values, order, rest + definitions)

    # What follows `from`

    def call(self, macro, table, **arguments):
        self.tables.append(table)
        self.calls.append(read_call(macro, {"input": in_sql(table), **arguments}))
        return f"({placeholder_of(len(self.calls) - 1)})"

    def table(self, table=None):
        table = table or self.pick({"a": 8, "b": 6, "c": 3, "e": 3, "f": 0.7})
        form = self.pick({"days": 16, "before": 2, "ref": 2, "name": 0.7} if self.calls else {"days": 8, "before": 1})
        if form in ("days", "before"):
            return Rows(self.call("days", table, before=self.one(1, 2) * (form == "before")), TABLES[table])
        self.tables.append(table)
        return Rows(in_sql(table), TABLES[table]) if form == "ref" else Rows(table, self.ctes.get(table, TABLES[table]))

    def summary(self):
        table = self.one("a", "c", "e")
        if self.chance(0.5):
            call = self.call("rolling", table, by=["k"], sums=["n"], windows=[self.one(1, 2, 3)])
            number = f"n_{self.calls[-1].windows[0]}d"
            return Rows(f"(select k, {number}::int as n, dt, dt as seen from {call} as r)", TABLES["a"])
        call = self.call("breakdown", table, by=[], measures={"k": "max(k)", "n": "sum(n)::int", "seen": "max(seen::date)"})  # fmt: skip
        return Rows(call, {"dt": "date", "k": "int", "n": "int", "seen": "date"})

    def source(self, depth):
        weights = {"table": 10, "query": 9 * bool(depth), "cte": 25 * bool(self.ctes), "calendar": 0.3, "summary": 0.3}
        match self.pick(weights | {"nested": 0.1}, pivot=0.1):
            case "query":
                rows = self.query(depth - 1)
                return Rows(f"({rows.sql})", rows.columns)
            case "cte":
                name = self.rng.choice(list(self.ctes))
                return Rows(self.one(name, name, name.upper()), self.ctes[name])
            case "summary":
                return self.summary()
            case "calendar":
                days = "generate_series(date '2024-03-07', date '2024-03-12', interval '1' day) as g (d)"
                days = self.one(days, "(values (date '2024-03-08'), (date '2024-03-12')) as g (d)")
                return Rows(f"(select 1 as k, 1 as n, {self.one('d', 'd::date')} as dt, d::date as seen from {days})", TABLES["c"])  # fmt: skip
            case "nested":
                first, second = self.table(), self.table()
                return Rows(f"(select p.* from ({first.sql} as p join {second.sql} as q using (k)))", first.columns)
            case "pivot":
                turned = f"(select dt, seen, k, n from {self.table('a').sql}) pivot (sum(n) for k in (0 as k, 1 as n))"
                return Rows(f"(select k, n, dt, seen from {turned})", TABLES["a"])
        return self.table()

    def aliased(self, rows, alias):
        listed, columns = self.renaming(rows.columns)
        may_be_sampled = self.is_duckdb or rows.sql.startswith('"')
        sample = f" tablesample bernoulli (100{' percent' * self.is_duckdb})" * (may_be_sampled and self.chance(0.01))
        return f"{rows.sql} as {alias}{listed}{sample}", columns

    def scope(self, depth):
        alias = self.one("x", self.name("s"))
        sql, columns = self.aliased(self.source(depth), alias)
        scope = Scope(sql, {alias: columns}, set(columns))
        for _ in range(self.pick({0: 9, 1: 9, 2: 2}) if len(self.tables) < 4 else 0):
            forms = {self.join: 14, self.versions: 3, self.lateral: 1.5, self.series: 0.7}
            self.pick(forms | ({self.asof: 2, self.positional: 0.2} if self.is_duckdb else {}))(scope, depth)
        return scope

    def add(self, scope, sql, alias, columns, using=()):
        scope.sql += sql
        earlier = {name for each in scope.sources.values() for name in each}
        scope.bare = (scope.bare - (set(columns) - set(using))) | (set(columns) - earlier)
        scope.sources[alias] = columns

    def join(self, scope, depth):
        alias = self.name("s")
        source, columns = self.aliased(self.source(depth if self.chance(0.4) else 0), alias)
        kind = self.pick({"": 6, "left": 6, "left outer": 1, "right": 1, "full": 2.5, "cross": 0.5, ",": 1.5}, semi=1.5, anti=1.5)  # fmt: skip
        using = self.one(["dt"], ["dt"], ["k", "dt"], ["dt", "k"], ["k"], ["seen"], ["dt", "seen"])
        form = self.pick({"on": 10, "using": 7, "natural": 0.5}) if set(using) <= scope.bare else "on"
        if kind in (",", "cross"):
            scope.conditions.append(self.joining(scope, alias, columns))
            sql, using = f", {source}" if kind == "," else f" cross join {source}", ()
        elif form == "on":
            sql, using = f" {kind} join {source} on {self.joining(scope, alias, columns, is_equal=kind == 'full')}", ()
            if kind not in ("semi", "anti") and self.chance(0.1):
                scope.conditions.append(self.joining(scope, alias, columns))
        elif form == "using":
            sql = f" {kind} join {source} using ({', '.join(using)})"
        else:
            sql, using = f" natural {kind} join {source}", NAMES
        if kind in ("semi", "anti"):
            scope.sql += sql
        else:
            self.add(scope, sql, alias, columns, using)
        if kind == "," and self.chance(0.3):  # a comma binds last, so this joins only the table before it
            alias, rows = self.name("s"), self.table()
            self.add(
                scope, f" {self.one('', 'left', 'full')} join {rows.sql} as {alias} using (dt)", alias, rows.columns
            )

    def joining(self, scope, alias, columns, *, is_equal=False):
        qualified, other = Scope("", scope.sources, set()), Scope("", {alias: columns}, set())
        ours, theirs = self.comparable(self.day(qualified)), self.comparable(self.day(other))
        key = f"{self.column(qualified, 'k').sql} = {alias}.k"
        earlier = self.shifted(ours, "-")
        equal = self.one(f"{ours.sql} = {theirs.sql}", f"{theirs.sql} = {ours.sql}")
        rare = {
            f"{theirs.sql} between {earlier} and {ours.sql}": 3,
            f"{theirs.sql} {self.one('>', '>=')} {earlier} and {theirs.sql} {self.one('<', '<=')} {self.one(ours.sql, self.shifted(ours, '+'))}": 3,
            f"{ours.sql} >= {theirs.sql} and {ours.sql} {self.one('<', '<=')} {self.shifted(theirs, '+')}": 1,
            f"{theirs.sql} not between {earlier} and {ours.sql}": 0.2,
            f"{theirs.sql} <= {ours.sql}": 0.5,
            f"({equal} or {key})": 0.5,
            f"{ours.sql} is not distinct from {theirs.sql}": 0.5,
            f"{equal} and {alias}.n <= ({self.scalar(None)})" if self.chance(0.04) else key: 0.5,
        }
        shifted = f"{theirs.sql} = {self.shifted(ours, self.one('-', '-', '+'))}"
        condition = self.pick({equal: 10, shifted: 1.5, key: 1} | ({} if is_equal else rare))
        return f"{key} and {condition}" if self.chance(0.3) else condition

    def asof(self, scope, depth):
        """The right side has one row for each key and moment, so that one is the nearest."""
        alias, rows, day = self.name("s"), self.source(0), self.one("dt", "dt", "seen")
        source = f"(select k, max(n) as n, {day} as dt, max(seen) as seen from {rows.sql} as u group by k, u.{day})"
        columns = {"k": "int", "n": "int", "dt": rows.columns[day], "seen": rows.columns["seen"]}
        qualified, kind = Scope("", scope.sources, set()), self.pick({"": 4, "left": 5, "right": 0.5, "anti": 0.3})
        key, ours = self.column(qualified, "k").sql, self.day(qualified).sql
        using = self.one(["k", "dt"], ["k", "dt"], ["dt", "k"])
        if set(using) <= scope.bare and self.chance(0.5):
            condition = f"using ({', '.join(using)})"
        else:
            nearest = f"{key} = {alias}.k and {ours} {self.one('>=', '>', '<=')} {alias}.dt"
            condition, using = f"on {self.one(nearest, nearest, f'{ours} = {alias}.dt and {key} >= {alias}.k')}", ()
        if kind == "anti":
            scope.sql += f" asof anti join {source} as {alias} {condition}"
            return
        self.add(scope, f" asof {kind} join {source} as {alias} {condition}", alias, columns, using)
        if self.chance(0.15):
            scope.conditions.append(f"{ours} = {alias}.dt")

    def positional(self, scope, depth):
        if len(scope.sources) == 1:
            [first], alias, rows = scope.sources, self.name("s"), self.table()
            scope.sql = f"(select {first}.* from {scope.sql} order by all) as {first}"
            self.add(scope, f" positional join (from {rows.sql} order by all) as {alias}", alias, rows.columns)

    def versions(self, scope, depth):
        alias, rows = self.name("s"), self.table("z").sql
        wrapped = {
            "{}": 10,
            "(select * from {} as v where n > 1)": 2,
            "(select k, n, valid_from, valid_to from {} as v where valid_to < date '2024-03-20')": 1,
            "(select k, valid_to - valid_from as n, valid_from, valid_to from {} as v)": 1,
            "(select k, (select extract(day from v.valid_to))::int as n, valid_from, valid_to from {} as v)": 0.5,
            "(select k, length(replace(v::text, '4', '')) as n, valid_from, valid_to from {} as v)": 0.5,
            "(select k, count(*) over (partition by k)::int as n, valid_from, valid_to from {} as v)": 0.5,
            "(select distinct k, 1 as n, valid_from, valid_to from {} as v)": 0.5,
            "(select k, n, valid_to as valid_from, valid_from as valid_to from {} as v)": 0.3,
        }
        day = self.comparable(self.day(Scope("", scope.sources, set())))
        start = self.pick({f"{alias}.valid_from <= {day.sql}": 8, f"{day.sql} > {alias}.valid_from": 1, f"{alias}.valid_from <= {self.shifted(day, self.one('+', '-'))}": 1})  # fmt: skip
        end = self.pick({f"{day.sql} < {alias}.valid_to": 8, f"{day.sql} <= {alias}.valid_to": 1, f"{day.sql} <= {alias}.valid_to - 1": 1, f"{self.shifted(day, self.one('+', '-'))} < {alias}.valid_to": 1})  # fmt: skip
        kind = self.pick({"": 1, "left": 1})
        self.add(scope, f" {kind} join {self.pick(wrapped).format(rows)} as {alias} on {start} and {end}", alias, TABLES["z"])  # fmt: skip
        if self.chance(0.15):
            whole_row = f"{alias}::text like '%04-01%'"
            scope.conditions.append(self.one(whole_row, f"(select {alias}.valid_to) > date '2024-03-11'"))

    def lateral(self, scope, depth):
        alias, inner, rows = self.name("s"), self.name("s"), self.table()
        condition = self.joining(scope, inner, rows.columns)
        day = self.one(Value(f"{inner}.dt", rows.columns["dt"]), self.day(Scope("", scope.sources, set())))
        limit = " order by 1, 2, 3, 4 limit 1" * self.chance(0.3)
        query = (
            f"select {inner}.k, {inner}.n, {day.sql} as dt, {inner}.seen from {rows.sql} as {inner} where {condition}"
        )
        columns = {"k": "int", "n": "int", "dt": day.kind, "seen": rows.columns["seen"]}
        word = self.pick({"lateral": 1}, **{" ": 1})
        on = self.one("true", self.joining(scope, alias, columns))
        self.add(scope, f" {self.one('', 'left')} join {word} ({query}{limit}) as {alias} on {on}", alias, columns)

    def series(self, scope, depth):
        alias, number = self.name("s"), self.column(Scope("", scope.sources, set()), "n").sql
        function = self.one(f"unnest(array[1, {number}])", f"generate_series(0, {number} % 3)", "generate_series(1, 2)")
        function = f"generate_series(1, ({self.scalar(None)}) % 3)" if self.chance(0.1) else function
        self.add(scope, f" cross join {self.one('', 'lateral ')}{function} as {alias} (n)", alias, {"n": "int"})

    # Values

    def column(self, scope, *names):
        """Mostly of the first source."""
        found = [(alias, name) for alias, columns in scope.sources.items() for name in names if name in columns]
        alias, name = found[0] if self.chance(0.5) else self.rng.choice(found)
        return Value(name if name in scope.bare and self.chance(0.6) else f"{alias}.{name}", scope.sources[alias][name])

    def moment(self, scope):
        return self.column(scope, "seen", "dt", "valid_from", *["valid_to"] * self.chance(0.3))

    def day(self, scope):
        value = self.column(scope, "dt") if self.chance(0.8) else self.moment(scope)
        cast = 1 if value.kind == "date" else 12
        form = self.pick({"plain": 24, "cast": cast, "function": cast / 4, "start": 1, "both": 1, "computed": 1.5})
        if form == "cast":
            return Value(self.one("{}::date", "cast({} as date)", "({})::date").format(value.sql), "date")
        if form == "plain" or value.kind == "text":
            return value
        days = [f"{alias}.dt" for alias, columns in scope.sources.items() if columns.get("dt", "text") != "text"]
        if form == "both" and len(days) > 1:
            return Value(f"coalesce({', '.join(days)})", "timestamp")
        if form == "start":
            return self.one(Value(f"date_trunc('day', {value.sql})", "timestamp"), Value(f"date_trunc('day', {value.sql})::date", "date"))  # fmt: skip
        if form == "computed":
            forms = ["date_trunc('week', {})::date", "({} + interval '1' day)::date", "({} + interval '5' hour)::date"]
            forms += ["coalesce({}::date, date '2024-03-09')", "({}::timestamptz at time zone 'UTC')::date"]
            return self.one(*(Value(sql.format(value.sql), "date") for sql in forms), Value(f"{value.sql}::timestamptz", "timestamptz"))  # fmt: skip
        return Value(f"date({value.sql})", "date") if form == "function" else value

    def comparable(self, value):
        return Value(f"{value.sql}::date", "date") if value.kind == "text" and self.chance(0.9) else value

    def shifted(self, value, sign):
        days = self.one(1, 1, 2)
        lengths = {f"interval '{days}' day": 3, f"interval '{days} day'": 1, "interval '1 day 5 hours'": 0.3}
        return f"{value.sql} {sign} {self.pick(lengths | ({str(days): 3} if value.kind == 'date' else {}))}"

    def number(self, scope):
        first, second = self.column(scope, "n").sql, self.column(scope, "n").sql
        if self.chance(0.06):
            return f"({self.scalar(scope)})"
        return self.one(first, f"{first} + {second}", f"coalesce({second}, -1)", f"case when {first} > 3 then {second} end")  # fmt: skip

    def correlated(self, scope):
        """A subquery from its `from` on, and its alias."""
        alias, rows = self.name("s"), self.source(0)
        where = f" where {self.joining(scope, alias, rows.columns)}" if scope and self.chance(0.7) else ""
        return f"from {rows.sql} as {alias}{where}", alias

    def scalar(self, scope):
        rest, alias = self.correlated(scope)
        return f"select {self.one('count(*)', f'count(distinct {alias}.n)')}::int {rest}"

    def condition(self, scope):
        number, day = self.column(scope, "n").sql, self.comparable(self.moment(scope)).sql
        if self.chance(0.6):
            return self.one(f"{number} > 2", f"{number} is null", f"{day} >= date '2024-03-09'", f"{day} is not null")
        rest, alias = self.correlated(scope)
        test = self.one(
            "exists", "not exists", f"{number} in", f"{number} not in", f"{number} > any", f"{number} >= all"
        )
        return f"{test} (select {alias}.n {rest})"


def _wider(kind, other):
    return max(kind, other, key=["int", "date", "timestamp", "timestamptz", "text"].index)
