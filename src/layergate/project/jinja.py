"""What a Jinja template renders to, where its syntax tree proves that."""

from collections.abc import Iterator, Mapping

from jinja2 import Environment, TemplateSyntaxError, nodes

_JINJA = Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])
_RUN_BY_DBT = ("env_var", "ref", "var", "source", "doc")


def pieces(template: str, values: Mapping[str, str]) -> Iterator[str | None]:
    """Yields a template's text and the names in `values`, such as `this.name`, and None for any other Jinja.

    A block can send statements of its own, so its None stands between semicolons.
    """
    try:
        body = _JINJA.parse(template).body
    except TemplateSyntaxError:  # dbt reports it
        yield None
        return
    for block in body:
        if isinstance(block, nodes.Output):
            yield from (p.data if isinstance(p, nodes.TemplateData) else values.get(_dotted(p)) for p in block.nodes)
        else:
            yield from (";", None, ";")


def rendered(template: str, values: Mapping[str, str]) -> str | None:
    """Renders a template that holds only text and the names in `values`. Any other gives None."""
    found = list(pieces(template, values))
    return None if None in found else "".join(filter(None, found))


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
