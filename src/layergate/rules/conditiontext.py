"""Row conditions given as text, which is pandas' `query` syntax or GX's `col("x") > 1`, and never SQL."""

import ast
import re
from typing import Any

from layergate.errors import UserError
from layergate.rules.domain import Unsupported

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_GX_TERM = re.compile(rf'\s*col\("[^"]+"\)\s*(\.notnull\(\)|(==|!=|<=|>=|<|>)\s*([-+]?\d+\.?\d*|{_STRING}))\s*', re.I)
_OPERATORS = {
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
    ast.In: "IN", ast.NotIn: "NOT_IN",
}  # fmt: skip


def check_condition_text(text: object, parser: object) -> None:
    if not isinstance(text, str):
        return
    if str(parser).startswith("great_expectations"):
        if not _GX_TERM.fullmatch(text):  # GX would read the first term and ignore the rest
            raise UserError('This parser reads one term, such as col("status")=="paid". Drop `condition_parser`.')
        return
    try:
        _parse(text)
    except (SyntaxError, ValueError, RecursionError):
        raise UserError("`row_condition` is a pandas query, not SQL. Write it like status == 'paid'.") from None


def condition_from_text(text: str) -> dict[str, Any]:
    """The usual pandas queries as GX's condition objects. Any other is left to pandas."""
    try:
        tree, names = _parse(text)
        return _condition(tree, names)
    except (SyntaxError, ValueError):
        raise Unsupported from None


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
