"""What a loaded model's header and hooks can do to its rows, from the statements that they would send."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from itertools import pairwise

from sqlglot import exp

from layergate.partitions.sql.tables import stored_tables
from layergate.partitions.sql.template import SentHook, Template
from layergate.project.nodes import Relation
from layergate.warehouse.statements import Statement, called_names, is_named, statements

_DEFINES = [
    f"create {replace}{temporary}{kind}"
    for replace in ("", "or replace ")
    for temporary in ("", "temp ", "temporary ")
    for kind in ("macro", "function")
]


@dataclass(frozen=True)
class HookEffects:
    shaping: Sequence[str] = ()
    """The hooks' statements on which the rows depend."""
    reads: Sequence[exp.Table] = ()
    """What those and the header read, besides the model's own table."""
    calls: Set[str] = frozenset()
    """The names that may be of stored functions, which can do more than a statement's text shows."""
    defines: Set[str] = frozenset()
    """The functions that they make for the model's SQL, and that need not exist before."""
    macros: Sequence[str] = ()
    """The statements that make those, if the engine pastes them into the query. A true function `returns` a type."""
    is_active: bool = False
    """Whether any statement does more than grant, index, analyze and the like."""
    writes: bool = False
    """Whether any may write to the model's own table."""
    is_unknown: bool = False
    """Whether the rows may depend on something that cannot be checksummed before the build."""


def hook_effects(template: Template, own: Relation, read_by_model: Sequence[exp.Table]) -> HookEffects:
    dialect = template.dialect.name
    if any(hook.sql is None for hook in template.hooks):
        return HookEffects(is_active=True, writes=True, is_unknown=True)
    header, before, after = (
        [each for hook in hooks for each in statements(hook.sql or "", dialect) if not each.is_inert]
        for hooks in (
            [SentHook(template.header, is_before=True)],
            [hook for hook in template.hooks if hook.is_before],
            [hook for hook in template.hooks if not hook.is_before],
        )
    )
    active = [*header, *before, *after]
    defining = [each for each in active if _defines_function(each)]
    writing = [each for each in active if each not in defining and each.may_write(own.schema, own.name, own.database)]
    seen = active if writing else [*header, *before]  # what comes later can matter only to a write
    shaping = [each for each in seen if each in writing or each in defining or each.sets_up]
    shaping += _queries_that_may_differ(template, own)
    reads = [
        t
        for each in shaping
        if each.tree
        for t in stored_tables(each.tree, dialect)
        if not is_named(t, own.schema, own.name)
    ]
    written = [table for each in seen if each not in defining for table in each.written or ()]
    feeds_itself = any(
        is_named(table, other.db, other.name)
        for table in written
        for other in [*reads, *read_by_model]
        if not is_named(other, own.schema, own.name)
    )
    return HookEffects(
        [each.sql for each in shaping if each not in header],
        reads,
        {name for each in active for name in called_names(each.sql, dialect)},
        {each.words[each.words.index("(") - 1].removeprefix('"') for each in defining},
        [each.sql for each in defining if "returns" not in each.words],
        is_active=bool(active),
        writes=bool(writing),
        is_unknown=feeds_itself or any(map(_may_read_anything, shaping)),
    )


def _defines_function(statement: Statement) -> bool:
    """Whether it defines a function in plain SQL, and not in a string."""
    words = list(statement.words)
    is_quoted = ("as", "'") in pairwise(words)
    return statement.starts_with(*_DEFINES) and "(" in words and ("macro" in words[:5] or not is_quoted)


def _queries_that_may_differ(template: Template, own: Relation) -> list[Statement]:
    """The queries of each hook whose Jinja reads the model's table, and so may send more once that is written."""
    found = []
    for hook in template.hooks:
        asked = [each for sql in hook.asked for each in statements(sql, template.dialect.name)]
        tables = (table for each in asked if each.tree for table in each.tree.find_all(exp.Table))
        found += asked if any(is_named(table, own.schema, own.name) for table in tables) else []
    return found


def _may_read_anything(statement: Statement) -> bool:
    if statement.sets_up or _defines_function(statement):
        return statement.tree is None and bool({"from", "table"} & set(statement.words))
    return statement.written is None
