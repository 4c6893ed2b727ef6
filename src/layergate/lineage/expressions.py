"""Works out a `Value` for an expression from those of its parts."""

from collections.abc import Callable
from dataclasses import replace

from sqlglot import exp

from layergate.lineage.facts import Null, Origin, Sign, Value, basis_of, either, origins_of
from layergate.lineage.guards import Guards, bare, number
from layergate.project.graph import OUR_DIALECT

_KEEPS_SIGN = (exp.Sum, exp.Avg, exp.Min, exp.Max, exp.Median, exp.AnyValue, exp.Sqrt, exp.Ceil, exp.Lag, exp.Lead)
_KEEPS_NONZERO = (exp.Min, exp.Max, exp.AnyValue, exp.Sqrt, exp.Lag, exp.Lead, exp.Neg, exp.Pow)
_ALWAYS_POSITIVE = (exp.Exp, exp.RowNumber, exp.Rank, exp.DenseRank, exp.Pi, exp.Interval, exp.Day, exp.Month)
_COUNTS_ROWS = (exp.Count, exp.Sum, exp.RowNumber)
"""These count rows when they read no column, as in `count(*)` and `sum(1)`."""


def type_name(kind: exp.DataType) -> str:
    """VARCHAR(10) and TEXT are one type in DuckDB."""
    return "TEXT" if kind.is_type(*exp.DataType.TEXT_TYPES) else kind.sql(OUR_DIALECT)


class Evaluator:
    def __init__(
        self,
        leaf: Callable[[exp.Expr], Value | None],
        counted: Callable[[], frozenset[Origin]],
        values: dict[int, Value],
        *,
        is_grouped: bool,
    ) -> None:
        """`leaf` resolves columns, stars and subqueries, and `counted` gives the rows that a `count(*)` counts.

        Each result is put in `values`, by the expression's id.
        """
        self._leaf = leaf
        self._counted = counted
        self._values = values
        self._is_grouped = is_grouped

    def __call__(self, expression: exp.Expr, guards: Guards) -> Value:
        value = self._leaf(expression) or self._compute(expression, guards)
        self._values[id(expression)] = value = guards.refine(expression, value)
        return value

    def _compute(self, node: exp.Expr, guards: Guards) -> Value:
        if isinstance(node, exp.Null):
            return Value(null="known", sign="positive")  # to divide by NULL is harmless
        if isinstance(node, exp.Literal | exp.Boolean):
            amount = number(node)
            return Value(null="never", sign="positive" if amount else "unknown", is_literal=True)
        if isinstance(node, exp.Paren | exp.Alias):
            return self(node.this, guards)
        if isinstance(node, exp.Cast):
            inner = self(node.this, guards)
            return replace(
                inner, same=None, type=type_name(node.to), null="unknown" if node.args.get("safe") else inner.null
            )
        if isinstance(node, exp.Case | exp.If):
            return self._choice(node, guards)
        if isinstance(node, exp.Filter):
            condition = node.expression.this
            picked = self(node.this, guards.where(condition))
            is_count = isinstance(node.this, exp.Count)
            origins = picked.origins | self(condition, guards).origins
            sign = "unknown" if is_count else picked.sign
            null: Null = "never" if is_count else "known"
            return Value(origins, null=null, sign=sign, copies=picked.copies, basis=picked.basis)
        if isinstance(node, exp.Connector):  # a long chain would recurse too deep
            terms = [self(term, guards) for term in node.flatten()]
            return Value(origins_of(terms), basis=basis_of(terms))
        parts = [
            self(child, guards)
            for child in node.iter_expressions()
            if not isinstance(child, exp.Identifier | exp.DataType)
        ]
        read = [part for part in (parts[:1] if isinstance(node, exp.Window) else parts) if part.origins]
        is_copy = (len(read) == 1 and not isinstance(node, exp.Count)) or isinstance(node, exp.Coalesce)
        copies = frozenset(origin for part in read for origin in part.copies if is_copy)
        names = [child for child in node.iter_expressions() if isinstance(child, exp.Identifier)]
        is_key = isinstance(node, exp.PropertyEQ)  # of a struct
        origins = origins_of([*parts, *(self(name, guards) for name in names if not is_key or name is not node.this)])
        counts_rows = isinstance(node, _COUNTS_ROWS) and not origins
        basis = basis_of(parts) or (self._counted() if counts_rows else frozenset())
        value = Value(origins, null=self._null(node, parts), sign=self._sign(node, parts), copies=copies, basis=basis)
        respells = isinstance(node, exp.Lower | exp.Upper | exp.Trim) and len(parts) == 1
        return replace(value, respelled=parts[0].cast_of or parts[0].respelled) if respells else value

    def _choice(self, node: exp.Case | exp.If, guards: Guards) -> Value:
        subject = node.this if isinstance(node, exp.Case) else None
        read, outcomes = [self(subject, guards)] if subject else [], []
        for branch in node.args["ifs"] if isinstance(node, exp.Case) else [node]:
            condition = exp.EQ(this=subject.copy(), expression=branch.this.copy()) if subject else branch.this
            read.append(self(branch.this, guards))
            outcomes.append(self(branch.args["true"], guards.where(condition)))
            guards = guards.where(condition, holds=False)
        otherwise = node.args.get("default") or node.args.get("false")
        outcomes.append(self(otherwise, guards) if otherwise else Value(null="known", sign="positive"))
        parts = [*read, *outcomes]
        return replace(either(outcomes), origins=origins_of(parts), basis=basis_of(parts), same=None, is_literal=False)

    def _null(self, node: exp.Expr, parts: list[Value]) -> Null:
        nulls = {part.null for part in parts}
        if isinstance(node, exp.Count | exp.Is | exp.RowNumber | exp.Rank | exp.DenseRank):
            return "never"
        if isinstance(node, exp.Coalesce | exp.Greatest | exp.Least):
            return "never" if "never" in nulls else "unknown"
        if isinstance(node, exp.Nullif):
            return "known"
        if isinstance(node, exp.Window):
            return parts[0].null
        if isinstance(node, exp.Binary | exp.Neg | exp.Abs | exp.Distinct) or (
            isinstance(node, exp.AggFunc) and self._is_grouped
        ):
            return (
                "never"
                if nulls == {"never"}
                else "known"
                if "known" in nulls and not isinstance(node, exp.AggFunc)
                else "unknown"
            )
        return "unknown"

    def _sign(self, node: exp.Expr, parts: list[Value]) -> Sign:
        signs = [part.sign for part in parts]
        first = signs[0] if signs else "unknown"
        if isinstance(node, exp.Count):  # every group, and every row's window, has a row
            has_rows = self._is_grouped or isinstance(node.parent, exp.Window)
            counts_all = not parts or isinstance(node.this, exp.Star) or parts[0].null == "never"
            return "positive" if has_rows and counts_all else "unknown"
        if isinstance(node, _ALWAYS_POSITIVE) or (isinstance(node, exp.Greatest) and "positive" in signs):
            return "positive"
        if isinstance(node, exp.Nullif) and number(node.expression) == 0:
            return "positive" if first == "positive" else "nonzero"
        if isinstance(node, exp.Coalesce | exp.Mul | exp.Div | exp.Least):
            return either(parts).sign
        if isinstance(node, exp.Add):  # whoever adds a constant has thought about zero
            has_constant = any((number(side) or 0) > 0 for side in (node.left, node.right))
            return "positive" if set(signs) == {"positive"} else "nonzero" if has_constant else "unknown"
        if isinstance(node, exp.Abs) and first != "unknown":
            return "positive"
        if isinstance(node, exp.Window) or (isinstance(node, _KEEPS_SIGN) and first == "positive"):
            return first
        if isinstance(node, _KEEPS_NONZERO) and first != "unknown":
            return "nonzero"
        if (
            isinstance(node, exp.Sub)
            and number(bare(node.left)) != number(bare(node.right))
            and all(p.is_literal for p in parts)
        ):
            return "nonzero"
        return "unknown"
