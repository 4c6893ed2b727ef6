"""Lists the SQL that the proof understands. A query that holds anything else is read whole.

The lists are checked on the query as written, since sqlglot's `qualify` rewrites some things and passes over others.
"""

from collections.abc import Mapping, Set

from sqlglot import exp


def _each(arguments: str, names: str) -> dict[type[exp.Expr], Set[str]]:
    """Node types go by name, since the oldest sqlglot that we run on lacks a few."""
    return {getattr(exp, name): frozenset(arguments.split()) for name in names.split() if hasattr(exp, name)}


_CLAUSES = "with_ expressions distinct from_ joins where group having qualify windows"
ARGUMENTS: Mapping[type[exp.Expr], Set[str]] = {
    # Queries and their clauses
    **_each(f"{_CLAUSES} order limit offset sample", "Select"),
    **_each("with_ this expression distinct by_name order limit offset", "Union Except Intersect"),
    **_each("with_ this alias order limit offset sample", "Subquery"),
    **_each("expressions recursive", "With"),
    **_each("this alias materialized", "CTE"),
    **_each("this", "From Where Having Qualify"),
    **_each("this on using method side kind", "Join"),
    **_each("expressions all rollup cube grouping_sets", "Group"),
    **_each("expressions", "Rollup Cube GroupingSets"),
    **_each("expressions on", "Distinct"),
    **_each("this expressions", "Order"),
    **_each("this desc nulls_first", "Ordered"),
    **_each("this expression offset limit_options", "Limit Offset"),
    **_each("direction count limit_options", "Fetch"),
    **_each("percent rows with_ties", "LimitOptions"),
    **_each("method percent size seed", "TableSample"),
    # What a query reads
    **_each("this db catalog alias only ordinality sample", "Table"),
    **_each("this columns", "TableAlias"),
    **_each("this alias ordinality", "Lateral"),
    **_each("expressions alias offset offset_base", "Unnest"),
    **_each("expressions alias", "Values"),
    # Windows
    **_each("this partition_by order spec alias over", "Window"),
    **_each("kind start start_side end end_side exclude", "WindowSpec"),
    **_each("this expression", "Filter WithinGroup"),
    **_each("this", "IgnoreNulls RespectNulls"),
    # Names and values
    **_each("this table db catalog", "Column"),
    **_each("except_ replace rename", "Star"),
    **_each("this alias", "Alias"),
    **_each("this quoted", "Identifier"),
    **_each("this is_string", "Literal"),
    **_each("this is_bytes is_integer escape", "RawString ByteString BitString HexString UnicodeString National"),
    **_each("this", "Null Boolean Var ObjectIdentifier"),
    **_each("this unit", "Interval"),
    **_each("this expression", "IntervalSpan DataTypeParam"),
    **_each("this expressions nested values kind nullable", "DataType"),
    **_each("this kind", "ColumnDef"),
    **_each("expressions escape", "JSONPath"),
    **_each("this quoted", "JSONPathRoot JSONPathKey JSONPathSubscript JSONPathWildcard JSONPathRecursive"),
    **_each("start end step", "JSONPathSlice"),
    # Operators, which see one row at a time
    **_each("this", "Paren Not Neg Pos BitwiseNot Any All Variadic Explode"),
    **_each("this expression", "EQ NEQ GT GTE LT LTE NullSafeEQ NullSafeNEQ Add Sub Mul Mod IntDiv Glob Escape"),
    **_each("this expression", "Dot PropertyEQ Kwarg JSONKeyValue Overlaps Adjacent Distance"),
    **_each("this expression negate", "Is Like ILike SimilarTo"),
    **_each("this expression typed safe", "Div DPipe"),
    **_each("this expression", "BitwiseAnd BitwiseOr BitwiseXor BitwiseLeftShift BitwiseRightShift"),
    **_each("this low high symmetric", "Between"),
    **_each("this expressions query unnest field", "In"),
    **_each("this zone session_zone", "AtTimeZone"),
    **_each("this operator expression", "Operator"),
    **_each("this with_ unique", "JSON"),
    **_each("this path returning", "JSONValue"),
    **_each("expressions", "Tuple"),
    **_each("this expressions source_offset offset safe returns_list_for_maps", "Bracket"),
    **_each("this expression step", "Slice"),
    **_each("this expressions colon", "Lambda"),
    **_each("this expression position iterator condition", "Comprehension"),
}  # fmt: skip
"""Each node type, with the arguments that it may have. A subclass is not listed by its base."""

JOINS: Set[tuple[str, str, str]] = {
    *(("", "", kind) for kind in ("", "INNER", "CROSS", "SEMI", "ANTI")),
    *(("", side, kind) for side in ("LEFT", "RIGHT", "FULL") for kind in ("", "OUTER")),
    *(("ASOF", "", kind) for kind in ("", "INNER")),
    *(("ASOF", "LEFT", kind) for kind in ("", "OUTER")),
}
"""The method, side and kind of each join."""

LITERAL_CONDITIONS: Set[tuple[str, str]] = {("", "on"), ("", "using"), ("ASOF", "on")}
"""The methods and clauses of joins whose condition means what `qualify` makes of it."""

_PARENTS: Mapping[type[exp.Expr], tuple[type[exp.Expr], ...]] = {
    exp.Table: (exp.From, exp.Join),
    exp.Star: (exp.Select, exp.Column, exp.Count),
    exp.Alias: (exp.Select, exp.Star),
}
"""Where a node must stand to mean what the proof takes it for."""

_IS_LITERAL = "layergate_is_literal"


def is_understood(query: exp.Expr) -> bool:
    return all(map(is_listed, query.walk()))


def is_listed(node: exp.Expr) -> bool:
    arguments = ARGUMENTS.get(type(node))
    if arguments is None:
        return _is_call(node)
    if not all(name in arguments for name, value in node.args.items() if value):
        return False
    if isinstance(node, exp.Join):
        return (node.method, node.side, node.kind) in JOINS and not (node.args.get("using") and _follows_comma(node))
    if isinstance(node, exp.Group):  # sqlglot can take the clause after `group by all` for a call: `union (select ...)`
        return not (node.args.get("all") and node.expressions)
    if isinstance(node, exp.CTE | exp.Subquery) and node.alias_column_names:
        return _can_be_renamed(node.this)
    place = node.parent if isinstance(node.parent, exp.Column) and node.parent.is_star else node
    parents = _PARENTS.get(type(node))
    return parents is None or isinstance(place.parent, parents)


def _follows_comma(join: exp.Join) -> bool:
    """A comma binds last, so `using` does not see the tables before it. `qualify` lets it see them."""
    earlier = join.parent.args["joins"][: join.index] if join.parent else []
    return not all(other.kind or other.args.get("on") or other.args.get("using") for other in earlier)


def _can_be_renamed(query: exp.Expr) -> bool:
    """`qualify` writes a list of new names into the query itself, which must therefore not use its old ones."""
    if isinstance(query, exp.SetOperation):
        return not query.args.get("by_name") and _can_be_renamed(query.this) and _can_be_renamed(query.expression)
    if isinstance(query, exp.Select):
        return not ((distinct := query.args.get("distinct")) and distinct.args.get("on"))
    return _can_be_renamed(query.this) if isinstance(query, exp.Subquery) else isinstance(query, exp.Values)


def _is_call(node: exp.Expr) -> bool:
    """Whether it is a call of a function, whose name then does not matter.

    Without `over`, a function sees one row or one group, and gives one value or a set of rows for it. The engine lets a
    query select its day beside an aggregate only if each group has one day. So all of those stay within a day.
    `columns(...)` only looks like a call, and `macros.py` checks what a stored macro hides.
    """
    return isinstance(node, exp.Func) and not isinstance(node, exp.Columns | exp.UDTF)


def mark_conditions(query: exp.Expr) -> None:
    """Notes which joins have a literal condition, before `qualify` turns each `using` into an `on`."""
    for join in query.find_all(exp.Join):
        join.meta[_IS_LITERAL] = (join.method, "using" if join.args.get("using") else "on") in LITERAL_CONDITIONS


def condition_of(join: exp.Expr) -> exp.Expr | None:
    """Returns a qualified join's condition, if the proof may rely on it."""
    return join.args.get("on") if join.meta.get(_IS_LITERAL) else None
