"""Tells each summary in a template how to take the day from its input, which depends on the type of `dt`."""

from collections.abc import Callable
from dataclasses import replace

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from layergate.partitions.sql.summaries import DailySummary
from layergate.partitions.sql.template import Template
from layergate.warehouse.columns import Columns


def with_input_days(template: Template, describe: Callable[[str], Columns | None], timezone: str) -> Template:
    """`describe` gives the columns of what can follow `from`, in the engine's own dialect."""
    calls = [
        call.for_input(describe(_by_itself(call.input, template)), timezone) if isinstance(call, DailySummary) else call
        for call in template.calls
    ]
    return replace(template, calls=calls)


def _by_itself(name: str, template: Template) -> str:
    """An ephemeral model is a CTE of the template, and can be read only together with those before it."""
    try:
        query = sqlglot.parse_one(template.text, dialect=template.dialect.name)
    except (SqlglotError, RecursionError):
        return name
    ctes = query.ctes if isinstance(query, exp.Query) else []
    for position, cte in enumerate(ctes):
        if cte.alias == name:
            needed = exp.With(expressions=ctes[: position + 1], recursive=query.args["with_"].args.get("recursive"))
            return f"({needed.sql(template.dialect.name, comments=False)} select * from {name}) as {name}"
    return name
