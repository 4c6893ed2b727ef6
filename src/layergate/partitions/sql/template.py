"""A model's compiled SQL, with a placeholder for the query of each layer macro that it calls."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError
from sqlglot import exp

from layergate.errors import UserError
from layergate.partitions.sql.calls import Call, CallInput, Days, Files
from layergate.partitions.sql.keyed import CurrentRows, Zipper
from layergate.partitions.sql.summaries import Breakdown, Mirror, Rolling
from layergate.project.nodes import Node, Relation
from layergate.project.yaml_file import explain
from layergate.warehouse.columns import Columns
from layergate.warehouse.dialect import Dialect, is_only_read
from layergate.warehouse.tree import raw, transpiled, tree

_MACROS: dict[str, type[Call]] = {
    "files": Files,
    "days": Days,
    "mirror": Mirror,
    "rolling": Rolling,
    "breakdown": Breakdown,
    "current_rows": CurrentRows,
    "zipper": Zipper,
}
_MARK = "layergate_days"


def read_call(macro: str, arguments: Mapping[str, Any]) -> Call:
    kind = _MACROS[macro]
    try:
        return kind.model_validate(arguments)
    except ValidationError as error:
        raise UserError(f"In layergate_{macro}: {explain(error.errors()[0], list(kind.model_fields))}") from None


def placeholder_of(position: int) -> str:
    """Returns the placeholder that the macro call at this position compiles to."""
    return f"select * from layergate_call_{position}_"


def marked_rows(call: Call, position: int) -> exp.Expr:
    """Selects a call's input with a marker filter, which stands in an outline for the build's filter on days."""
    return tree(f"select * from $input where {_MARK}($position)", input=raw(call.input), position=position)


def marked_call(select: exp.Expr) -> int | None:
    """Returns the position of the call if this SELECT comes from `marked_rows`, or else None."""
    condition = where.this if (where := select.args.get("where")) else None
    is_mark = isinstance(condition, exp.Anonymous) and condition.name.lower() == _MARK
    return int(condition.expressions[0].name) if condition and is_mark else None


@dataclass(frozen=True)
class SentHook:
    sql: str | None
    """All that the hook would send to the warehouse, or None if that cannot be known before it runs."""
    is_before: bool
    asked: Sequence[str] = ()
    """The queries whose answers its Jinja used."""


@dataclass(frozen=True)
class Template:
    text: str
    calls: Sequence[Call]
    dialect: Dialect
    is_volatile: bool = False
    """Whether its Jinja reads the run's time or id, so that the text differs in every build."""
    header: str = ""
    """Its `sql_header`."""
    hook_variables: str = ""
    """A digest of the variables that its hooks name, which 0.4.0 made part of its fingerprint."""
    settings: str = ""
    """A digest of what dbt applies to the table besides its rows."""
    deferred: Mapping[str, tuple[Relation, str]] = field(default_factory=dict)
    """For each input's id, the relation that `--defer` can use, and how `ref` renders it."""
    hooks: Sequence[SentHook] = ()

    def resolve_deferred(self, inputs: Sequence[Node]) -> list[Node]:
        """Returns the inputs, with the other schema's relation for each that `ref` has deferred."""
        written = " ".join([self.text, *(call.input for call in self.calls)])
        moved = {key: place for key, place in self.deferred.items() if place[1] in written}
        return [replace(n, relation=moved[n.id][0], in_sql=moved[n.id][1]) if n.id in moved else n for n in inputs]

    def filled(self, query_of: Callable[[int, Call], exp.Expr]) -> str:
        text = self.text
        for position, call in enumerate(self.calls):
            text = text.replace(placeholder_of(position), transpiled(query_of(position, call), self.dialect))
        return self.dialect.assembled(text)

    def sketched(self, query_of: Callable[[int, Call], exp.Expr]) -> str:
        """Like `filled`, for SQL that is only shown or analysed."""
        context = copy_context()
        context.run(is_only_read.set, True)
        return context.run(self.filled, query_of)

    def standalone(self, *, is_run: bool) -> str:
        """Returns the model's SQL for all days, which is what `dbt compile` writes."""
        return (self.filled if is_run else self.sketched)(lambda _, call: call.query(CallInput(call.all_rows)))

    def on_fixtures(self, columns_of: Callable[[Call], Columns]) -> str:
        """Like `standalone`, but names the columns of each input, without which only some engines can run it."""

        def query(_: int, call: Call) -> exp.Expr:
            columns = columns_of(call)
            as_text = [column.name for column in columns if not column.has_equality]
            return call.query(CallInput(call.all_rows, columns=columns.names, as_text=as_text))

        return self.filled(query)

    def outline(self) -> str:
        return self.sketched(lambda position, call: call.outline(marked_rows(call, position)))
