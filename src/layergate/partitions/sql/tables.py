"""Finds what a query reads from outside itself: tables, views, files and functions such as `read_csv`.

Whatever stands in a FROM counts, unless it is known to be a CTE or to make its rows from its arguments alone.
"""

from collections.abc import Iterator

from sqlglot import Dialect, exp

_PURE = (exp.GenerateSeries, exp.Unnest, exp.Explode)
_PURE_NAMES = frozenset(
    [
        *("range", "generate_series", "generate_subscripts", "unnest", "json_tree"),
        *("regexp_matches", "regexp_split_to_table", "string_to_table", "jsonb_path_query"),
        *(
            f"{kind}_{name}"
            for kind in ("json", "jsonb")
            for name in ("each", "each_text", "array_elements", "array_elements_text", "object_keys")
        ),
        *(f"{kind}_to_{name}" for kind in ("json", "jsonb") for name in ("record", "recordset")),
    ]
)


def stored_tables(query: exp.Expr, dialect: str) -> list[exp.Table]:
    """A lateral call, such as `lateral read_csv(...)`, is given as the table that it would be without that word."""
    found = stored_sources(query, dialect)
    return [each if isinstance(each, exp.Table) else exp.Table(this=each.this.copy()) for each in found]


def stored_sources(query: exp.Expr, dialect: str) -> list[exp.Table | exp.Lateral]:
    names = Dialect.get_or_raise(dialect)
    found = (node for node in query.walk() if isinstance(node, exp.Table | exp.Lateral))
    return [source for source in found if not _is_own(source, names)]


def may_be_a_cte(table: exp.Table) -> bool:
    """Whether a stored table has the name of a later CTE, or one in other letter case. Engines differ over those."""
    if table.db:
        return False
    named = (cte for cte, _ in _ctes_around(table) if cte.alias.lower() == table.name.lower())
    return any(not _is_within(table, cte) or (cte.parent and cte.parent.args.get("recursive")) for cte in named)


def _is_own(source: exp.Table | exp.Lateral, dialect: Dialect) -> bool:
    this = source.this
    if this is None or isinstance(this, exp.Query):  # `rows from` or a lateral subquery, which hold tables of their own
        return True
    if isinstance(source.parent, exp.UserDefinedFunction):  # the name that a hook gives a function
        return True
    if source.args.get("db"):
        return False
    if isinstance(this, exp.Identifier):
        visible = (cte.args["alias"].this for cte, is_visible in _ctes_around(source) if is_visible)
        return any(_normal(name, dialect) == _normal(this, dialect) for name in visible)
    return isinstance(this, _PURE) or (isinstance(this, exp.Anonymous) and this.name.lower() in _PURE_NAMES)


def _normal(name: exp.Identifier, dialect: Dialect) -> str:
    return dialect.normalize_identifier(exp.Identifier(this=name.this, quoted=name.quoted)).name


def _ctes_around(table: exp.Expr) -> Iterator[tuple[exp.CTE, bool]]:
    """Yields the CTEs of each query around a table, and whether every engine would let the table mean that CTE."""
    node = table
    while parent := node.parent:
        if isinstance(parent, exp.With):
            for position, cte in enumerate(parent.expressions):
                repeats = cte is node and bool(parent.args.get("recursive")) and _is_in_second_half(table, cte)
                yield cte, repeats or position < (node.index or 0)
        elif (ctes := parent.args.get("with_")) and ctes is not node:
            yield from ((cte, True) for cte in ctes.expressions)
        node = parent


def _is_in_second_half(table: exp.Expr, cte: exp.CTE) -> bool:
    body = cte.this.unnest()
    return isinstance(body, exp.Union) and _is_within(table, body.expression)


def _is_within(node: exp.Expr | None, outer: exp.Expr) -> bool:
    while node is not None and node is not outer:
        node = node.parent
    return node is outer
