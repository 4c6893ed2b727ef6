"""Row conditions given as text, which is pandas' `query` syntax or GX's `col("x") > 1`, and never SQL."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

from layergate.errors import UserError
from layergate.rules.metrics.domain import Rows, Unsupported
from layergate.rules.metrics.operands import moment
from layergate.warehouse.columns import MOMENTS, Kind

MAX_LENGTH, MAX_DEPTH = 20_000, 40
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_GX_VALUE = rf"[-+]?\d+\.?\d*(e[-+]?\d+)?|{_STRING}|date\(\s*({_STRING})\s*\)"
_GX_TERM = re.compile(rf'\s*col\("[^"]+"\)\s*(\.notnull\(\)|(==|!=|<=|>=|<|>)\s*({_GX_VALUE}))\s*', re.I)
_GX_NULLITY = re.compile(r'\s*col\("([^"]+)"\)\s*\.(?:is_?)?(not_?)?null\(\)\s*', re.I)
_OPERATORS = {
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
    ast.In: "IN", ast.NotIn: "NOT_IN",
}  # fmt: skip


def read_condition_text(text: object, parser: object) -> dict[str, Any]:
    """Checks a row condition, and returns the rule's arguments that must change for GX to understand it."""
    if not isinstance(text, str):
        return {}
    if len(text) > MAX_LENGTH or max(accumulate((char == "(") - (char == ")") for char in text), default=0) > MAX_DEPTH:
        limit = f"`row_condition` is over the limit of {MAX_LENGTH:,} characters or {MAX_DEPTH} levels of brackets."
        raise UserError(f"{limit} Put a flag for these rows in the model.")
    is_for_gx = str(parser).startswith("great_expectations")
    if _GX_TERM.fullmatch(text):
        return {} if is_for_gx else {"condition_parser": "great_expectations"}
    if nullity := _GX_NULLITY.fullmatch(text):  # GX's grammar has only `.notnull()`
        return {"row_condition": {"type": "nullity", "column": {"name": nullity[1]}, "is_null": not nullity[2]}}
    if is_for_gx or re.match(r"[\s(~]*col\(", text):  # GX would read the first term and ignore the rest
        raise UserError(
            'GX\'s parser reads one term, such as col("status")=="paid". For more, leave out `condition_parser` and '
            "write a pandas query, without col(): status == 'paid' and refund.isnull()"
        )
    try:
        tree, _ = _parse(text)
    except (SyntaxError, ValueError, RecursionError):
        raise UserError("`row_condition` is a pandas query, not SQL. Write it like status == 'paid'.") from None
    if any(isinstance(node, ast.Name) and node.id in ("true", "false") for node in ast.walk(tree)):
        raise UserError("`row_condition` is a pandas query, not SQL. Write True and False with a capital.")
    return {}


def comparisons_in(text: str) -> Iterator[tuple[str, Any]]:
    """Each column that is compared with a literal, and that literal."""
    tree, names = _parse(text)
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.Compare)):
        for pair in pairwise([node.left, *node.comparators]):
            for column, other in (pair, pair[::-1]):
                with suppress(ValueError):
                    if isinstance(column, ast.Name):
                        yield names.get(column.id, column.id), ast.literal_eval(other)


def condition_from_text(text: str) -> dict[str, Any]:
    """Converts a common pandas query to GX's condition objects.

    Raises `Unsupported` for any other, which pandas then runs.
    """
    try:
        tree, names = _parse(text)
        return _condition(tree, names)
    except (SyntaxError, ValueError):
        raise Unsupported from None


def with_moments(text: str, rows: Rows) -> tuple[str, dict[str, Any]]:
    """The query with a variable for each string that is compared with a date or a time, and their values.

    pandas runs `==` on a string as `isin`, which finds no timestamp equal to it.
    """
    kinds: dict[Any, Kind] = {}
    for name, given in comparisons_in(text):
        if (column := rows.columns.get(name)) and column.kind in {*MOMENTS, Kind.TIME}:
            kind = Kind.TIMESTAMP if column.kind is Kind.DATE else column.kind
            kinds |= dict.fromkeys(given if isinstance(given, list | tuple) else [given], kind)
    values: dict[str, Any] = {}

    def variable(token: re.Match[str]) -> str:
        given = ast.literal_eval(token[0])
        members = given if isinstance(given, list) else [given]
        if not set(members) <= set(kinds):
            return token[0]
        moments = [moment(member, kinds[member], rows.timezone) for member in members]
        values[f"moment_{len(values)}"] = moments if isinstance(given, list) else moments[0]
        return f"@{next(reversed(values))}"

    return re.sub(rf"\[(\s*({_STRING})\s*,?)+\s*\]|{_STRING}", variable, text), values


def _parse(text: str) -> tuple[ast.expr, dict[str, str]]:
    names: dict[str, str] = {}

    def as_python(token: re.Match[str]) -> str:
        if token[0].startswith("`"):
            names[f"quoted_name_{len(names)}_"] = token[0][1:-1]
            return next(reversed(names))
        return {"&": " and ", "|": " or "}.get(token[0], token[0])  # pandas gives these the precedence of the words

    return ast.parse(re.sub(rf"{_STRING}|`[^`]+`|[&|]", as_python, text).strip(), mode="eval").body, names


def _condition(node: ast.expr, names: dict[str, str]) -> dict[str, Any]:
    match node:
        case ast.BoolOp(operator, terms):
            joined = "and" if isinstance(operator, ast.And) else "or"
            return {"type": joined, "conditions": [_condition(term, names) for term in terms]}
        case ast.Call(ast.Attribute(ast.Name(name), "isnull" | "isna" | "notnull" | "notna" as method), [], []):
            return {"type": "nullity", "column": {"name": names.get(name, name)}, "is_null": method.startswith("is")}
        case ast.Compare(ast.Name(name), [operator], [other]) if type(operator) in _OPERATORS:
            symbol, parameter = _OPERATORS[type(operator)], ast.literal_eval(other)
            if isinstance(parameter, list | tuple) == (symbol in ("IN", "NOT_IN")):
                column = {"name": names.get(name, name)}
                return {"type": "comparison", "column": column, "operator": symbol, "parameter": parameter}
    raise Unsupported
