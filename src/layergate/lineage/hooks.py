"""What a model's hooks can do, as far as their text proves it. One that calls a macro can do anything."""

from sqlglot import exp

from layergate.project.jinja import rendered
from layergate.project.nodes import Node
from layergate.warehouse.sql import table
from layergate.warehouse.statements import Statement, statements


def statements_of(hook: str, node: Node, dialect: str) -> list[Statement] | None:
    """None where the hook's SQL is known only once dbt has rendered it."""
    own = node.relation
    parts = {"database": own.database, "schema": own.schema, **dict.fromkeys(["name", "identifier", "table"], own.name)}
    sql = rendered(hook, {"this": table(own), **{f"this.{part}": name for part, name in parts.items() if name}})
    return None if sql is None else statements(sql, dialect)


def may_write_rows(hook: str, node: Node, dialect: str) -> bool:
    """Whether the hook may change the rows of its own model."""
    found, own = statements_of(hook, node, dialect), node.relation
    return found is None or any(one.may_write(own.schema, own.name) or _calls_unknown_code(one) for one in found)


def may_move_values(hook: str, node: Node, dialect: str) -> bool:
    """Whether the hook may put a value into the model that its SELECT does not show."""
    found = statements_of(hook, node, dialect)
    return found is None or not all(map(_moves_no_value, found))


def _moves_no_value(statement: Statement) -> bool:
    if statement.is_inert:
        return True
    if statement.sets_up:  # `set variable x = (select ...)` would carry a value to the SELECT
        return "(" not in statement.words
    tree = statement.tree
    if not isinstance(tree, exp.Delete | exp.TruncateTable | exp.Query) or _calls_unknown_code(statement):
        return False
    return not tree.find(exp.DML if isinstance(tree, exp.Query) else exp.CTE, exp.Into)


def _calls_unknown_code(statement: Statement) -> bool:
    return not statement.is_inert and statement.tree is not None and statement.tree.find(exp.Anonymous) is not None
