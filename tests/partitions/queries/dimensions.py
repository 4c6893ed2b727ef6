"""Random models that join a dimension, the table `b`, on a key: in ways that spare days, and in ways that must not."""

from partitions.queries.grammar import Grammar, Rows, Scope, in_sql
from partitions.queries.tables import TABLES


class DimensionGrammar(Grammar):
    is_in_dimension = False

    def table(self, table=None):
        if self.is_in_dimension:
            return Rows(in_sql("b"), TABLES["b"])
        return super().table(table or self.pick({"a": 8, "c": 2, "e": 2}))

    def scope(self, depth):
        if self.is_in_dimension:
            sql, columns = self.aliased(self.table(), alias := self.name("s"))
            return Scope(sql, {alias: columns}, set(columns))
        scope = super().scope(depth) if self.chance(0.3) else self.alone(depth)
        if "b" not in self.tables or self.chance(0.15):
            self.look_up(scope)
        if self.chance(0.15):
            self.join(scope, 0)
        return scope

    def alone(self, depth):
        sql, columns = self.aliased(self.source(depth), alias := self.name("s"))
        return Scope(sql, {alias: columns}, set(columns))

    def look_up(self, scope):
        self.tables += ["b"] * 8  # so that it is the one that changes
        self.is_in_dimension, alias = True, self.name("d")
        form = self.pick({"table": 5, "star": 2, "swapped": 1, "query": 4})
        rows = {
            "table": self.table,
            "star": lambda: Rows(f"(select * from {in_sql('b')} where {self.one('true', 'n > 2')})", TABLES["b"]),
            "swapped": lambda: Rows(f"(select seen, k as n, dt, n as k from {in_sql('b')})", TABLES["b"]),
            "query": lambda: Rows(f"({(query := self.select(0, None)).sql})", query.columns),
        }[form]()
        self.is_in_dimension = False
        source, columns = self.aliased(rows, alias)
        kind = self.pick({"": 6, "left": 6, "right": 0.5, "full": 0.5}, semi=1, anti=1)
        ours = self.column(Scope("", scope.sources, set()), self.one("k", "n", "n")).sql
        on = f"{ours} = {alias}.{self.one('k', 'n', 'n')}"
        on = self.pick({on: 8, f"{on} and {alias}.n < 7": 2, f"{on} or {alias}.n = 3": 1, on.replace("=", "<"): 0.5})
        using = ["n"] * ("n" in scope.bare and self.chance(0.2))
        sql = f" {kind} join {source} {'using (n)' if using else f'on {on}'}"
        if kind in ("semi", "anti"):
            scope.sql += sql
        else:
            self.add(scope, sql, alias, columns, using)

    def day(self, scope):
        facts = {alias: columns for alias, columns in scope.sources.items() if not alias.startswith("d")}
        return super().day(Scope("", facts, set()) if facts and self.chance(0.9) else scope)
