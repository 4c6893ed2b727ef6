"""What a Jinja template renders to, where its syntax tree proves that."""

from collections.abc import Mapping

from jinja2 import Environment, TemplateSyntaxError, nodes

_JINJA = Environment()
_RUN_BY_DBT = ("env_var", "ref", "var", "source", "doc")


def rendered(template: str, values: Mapping[str, str]) -> str | None:
    """Renders a template that holds only text and the names in `values`, such as `this.name`. Any other gives None."""
    try:
        body = _JINJA.parse(template).body
    except TemplateSyntaxError:
        return None
    outputs = [part for part in body if isinstance(part, nodes.Output)]
    if len(outputs) < len(body):
        return None
    pieces = [piece for output in outputs for piece in output.nodes]
    texts = [piece.data if isinstance(piece, nodes.TemplateData) else values.get(_dotted(piece)) for piece in pieces]
    return None if None in texts else "".join(filter(None, texts))


def is_literal(argument: object) -> bool:
    """Whether a test's argument is the same in every build. dbt also runs one that is a bare call, as `var('x')` is."""
    if isinstance(argument, dict | list | tuple):
        return all(map(is_literal, argument.values() if isinstance(argument, dict) else argument))
    if not isinstance(argument, str):
        return True
    is_call = argument.partition("(")[0].strip() in _RUN_BY_DBT and "(" in argument
    return not is_call and rendered(argument, {}) is not None


def _dotted(piece: nodes.Node) -> str:
    if isinstance(piece, nodes.Getattr):
        return f"{_dotted(piece.node)}.{piece.attr}"
    return piece.name if isinstance(piece, nodes.Name) else ""
