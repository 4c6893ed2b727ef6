"""Which columns hold personal data: those marked `pii`, their namesakes and earlier names, and what derives from them.

The analysis errs towards withholding. It follows names, whatever their scope, and gives up on SQL that can move
a value without naming its column.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from layergate.project.graph import Project
from layergate.project.nodes import Node


@dataclass(frozen=True)
class Withheld:
    names: frozenset[str] = frozenset()
    everything: bool = False

    def __contains__(self, column: str) -> bool:
        return self.everything or column.lower() in self.names

    def __bool__(self) -> bool:
        return self.everything or bool(self.names)

    @classmethod
    def of(cls, listed: Sequence[str]) -> "Withheld":
        return cls(frozenset(listed), "*" in listed)

    @property
    def listed(self) -> list[str]:
        return ["*"] if self.everything else sorted(self.names)

    def __or__(self, other: "Withheld") -> "Withheld":
        return Withheld(self.names | other.names, self.everything or other.everything)


EVERYTHING = Withheld(everything=True)
_NAME = r'[^\W\d]\w*|"[^"\n]+"'
_TYPE = r"\w+(?:\([\d, ]+\))?"
_RENAME = re.compile(rf"(?<![\w:])({_NAME})(?:\s*\)|::{_TYPE}|\s+as\s+{_TYPE}\s*\))*\s+as\s+({_NAME})(?!\w|\s*\))")
"""`old as new`, with any casts and functions of one argument around `old`."""


class Privacy:
    def __init__(self, project: Project, sql_of: Callable[[Node], str | None]) -> None:
        """`sql_of` gives a node's compiled SQL, or None where there is none to read."""
        self._project = project
        self._sql_of = sql_of
        self._marked: dict[str, Withheld] = {}
        self._known: dict[str, Withheld] = {}
        for node in project.nodes.values():
            if marked := Withheld(frozenset(column.name.lower() for column in node.columns if column.pii)):
                self._mark(node, marked)

    def _mark(self, start: Node, marked: Withheld) -> None:
        pending = [(start, marked)]
        while pending:
            node, names = pending.pop()
            known = self._marked.get(node.id, Withheld())
            if not names.names <= known.names:
                self._marked[node.id] = known | names
                earlier = names | _earlier_names(node.code, names)
                pending += [(parent, earlier) for parent in self._project.parents(node)]

    def withheld(self, node: Node) -> Withheld:
        if self._marked and node.id not in self._known:
            upstream = {other.id: other.parents for other in [node, *self._project.ancestors(node)]}
            for node_id in TopologicalSorter(upstream).static_order():
                if node_id in upstream and node_id not in self._known:
                    self._known[node_id] = self._trace(self._project.nodes[node_id])
        return self._known.get(node.id, Withheld())

    def _trace(self, node: Node) -> Withheld:
        arriving = Withheld()
        for parent in self._project.parents(node):
            arriving |= self._known[parent.id]
        withheld = arriving | self._marked.get(node.id, Withheld())
        if not withheld or withheld.everything or node.kind in ("source", "seed"):
            return withheld
        sql = self._sql_of(node)
        derived = withheld | (EVERYTHING if sql is None else _derived(sql, self._project.engine, withheld))
        # Without a parent's pii, the model is where its own marks start: those say all there is to say.
        return withheld if derived.everything and not arriving else derived


def _earlier_names(code: str, marked: Withheld) -> Withheld:
    """Columns that a model renames to a marked one. Its code is read as written, since compiling it can run queries."""
    renames = [(old.strip('"'), new.strip('"')) for old, new in _RENAME.findall(code.lower())]
    names = set(marked.names)
    while more := {old for old, new in renames if new in names} - names:
        names |= more
    return Withheld(frozenset(names))


def _derived(sql: str, dialect: str, start: Withheld) -> Withheld:
    import sqlglot  # only projects with pii pay for the import
    from sqlglot import exp

    try:
        query = sqlglot.parse_one(sql, dialect=dialect)
    except (sqlglot.errors.SqlglotError, ValueError):  # which is also what an unknown dialect raises
        return EVERYTHING
    tables = {table.alias_or_name.lower() for table in query.find_all(exp.Table, exp.Subquery)}
    if (
        not isinstance(query, exp.Query)
        or query.find(exp.Columns, exp.Pivot, exp.PositionalColumn)
        or any(not column.table and column.name.lower() in tables for column in query.find_all(exp.Column))
    ):
        return EVERYTHING

    def reads(expression: exp.Expr) -> set[str]:
        packs_a_row = any(
            isinstance(star.find_ancestor(exp.Func, exp.Select), exp.Func) and not isinstance(star.parent, exp.Count)
            for star in expression.find_all(exp.Star)
        )
        names = {identifier.name.lower() for identifier in expression.find_all(exp.Identifier)}
        return names | start.names if packs_a_row else names

    flows = [({alias.alias.lower()}, reads(alias.this)) for alias in query.find_all(exp.Alias)]
    for select in query.find_all(exp.Select):
        unnamed = [e for e in select.expressions if not isinstance(e, exp.Alias | exp.Column | exp.Star)]
        if not isinstance(select.find_ancestor(exp.Condition, exp.Alias), exp.Condition | exp.Alias):
            flows += [({"*"}, reads(expression)) for expression in unnamed if not _is_later_branch(select)]
    for alias in query.find_all(exp.TableAlias):  # `t(a, b)` renames by position
        if alias.columns and alias.parent:
            takes_all = alias.parent.find(exp.Star) or isinstance(alias.parent.this, exp.Identifier)
            source = reads(alias.parent) | (start.names if takes_all else set())
            flows.append(({column.name.lower() for column in alias.columns}, source))
    for union in query.find_all(exp.Union):  # so does a union
        left, right = union.left.selects, union.right.selects
        if union.args.get("by_name") or all(len(side) == 1 and side[0].is_star for side in (left, right)):
            continue
        if any(expression.is_star for expression in [*left, *right]):
            return EVERYTHING
        flows += [({a.alias_or_name.lower()}, reads(b)) for a, b in zip(left, right, strict=False)]

    names = set(start.names)
    while more := {name for targets, sources in flows if sources & names for name in targets} - names:
        names |= more
    return EVERYTHING if "*" in names else Withheld(frozenset(names))


def _is_later_branch(select: object) -> bool:
    """Whether a union's first branch names this select's columns."""
    return getattr(select, "arg_key", None) == "expression"
