"""Recognises a table that is only looked up by a key, so that a day depends on just the rows that it finds there."""

from collections.abc import Iterator, Set
from typing import Any

from sqlglot import exp

from layergate.partitions.sql.comparisons import conjuncts
from layergate.partitions.sql.pushdown import projection, sources_of
from layergate.partitions.sql.syntax import condition_of

_ROW_BY_ROW = {"expressions", "from_", "where"}
_KINDS = {("", ""), ("", "INNER"), ("LEFT", ""), ("LEFT", "OUTER"), ("", "SEMI"), ("", "ANTI")}


def key_pairs(select: exp.Select, source: exp.Expr) -> Iterator[tuple[exp.Column, exp.Column]]:
    """Pairs of an earlier source's column and one of this source's, which are equal wherever its rows count."""
    joins, aliases = select.args.get("joins") or (), [each.alias_or_name for each in sources_of(select)]
    if len(set(aliases)) < len(aliases) or any(join.side in ("RIGHT", "FULL") for join in joins):
        return
    for position, join in enumerate(joins, start=1):
        if join.this is source and not join.method and (join.side, join.kind) in _KINDS:
            for part in (part for part in conjuncts(condition_of(join)) if type(part) is exp.EQ):
                sides: list[Any] = [side.unnest() for side in part.iter_expressions()]
                for theirs, own in (sides, sides[::-1]) if all(type(side) is exp.Column for side in sides) else ():
                    if own.table == aliases[position] and theirs.table in aliases[:position]:
                        yield theirs, own


def columns_read(select: exp.Select, source: exp.Expr, unused: Set[int] = frozenset()) -> set[str] | None:
    """The source's columns that a SELECT names, or None if it may read others. `unused` are ids of nodes to skip."""
    alias, names = source.alias_or_name, set()
    skipped = {id(source), id(select.args.get("with_")), *unused}
    known = {each.alias_or_name for each in select.find_all(exp.Table, exp.Subquery)}
    if any(join.method == "NATURAL" or join.args.get("using") for join in select.find_all(exp.Join)):
        return None
    for node in (node for node in select.walk(prune=lambda node: id(node) in skipped) if id(node) not in skipped):
        if isinstance(node, exp.TableColumn) or (isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count)):
            return None
        if isinstance(node, exp.Column):
            is_sort_key = isinstance(node.parent, exp.Ordered) and node.parent.parent is select.args.get("order")
            if node.table not in known and not (is_sort_key and not node.table and node.name in select.named_selects):
                return None
            if node.table == alias:
                names.add(node.name)
    return names


def through(select: exp.Select, key: str, read: Set[str]) -> tuple[exp.Expr, str, set[str]] | None:
    """For a SELECT that passes one source's rows on one by one: that source, its key, and what is read of it."""
    parts, found = {name for name, value in select.args.items() if value}, projection(select, key)
    if not parts <= _ROW_BY_ROW or "from_" not in parts or type(found) is not exp.Column:
        return None
    [source], names = sources_of(select), select.named_selects
    own = [*select.expressions, *filter(None, [select.args.get("where")])]
    if len(set(names)) < len(names) or not read <= set(names) or any(e.find(exp.Window, exp.Query) for e in own):
        return None
    unused = {id(e) for e in select.expressions if type(e.unalias()) is exp.Column and e.alias_or_name not in read}
    inner = columns_read(select, source, unused)
    is_plain = all(column.table for each in own for column in each.find_all(exp.Column))
    return (source, found.name, inner) if inner is not None and is_plain else None
