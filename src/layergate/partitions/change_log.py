"""The changes from which current rows or a zipper are built, as queries."""

from datetime import date

from sqlglot import exp

from layergate.errors import UserError
from layergate.partitions.model import Model
from layergate.partitions.sql.changes import Log
from layergate.warehouse.base import Warehouse
from layergate.warehouse.columns import Columns
from layergate.warehouse.tree import column, named, raw, tree


def read_log(warehouse: Warehouse, model: Model) -> tuple[Log, Columns]:
    """Returns the model's change log and its data columns. The log is a subquery, so each use can filter it."""
    call = model.keyed
    assert call
    sql = f"(\n{model.template.filled(lambda *_: call.all_rows)}\n)"
    columns = warehouse.columns(warehouse.raw_sql(sql))
    for name in (name for name in [*call.key, call.day, "_change"] if name not in columns):
        raise UserError(f"The changes of {model.node.name} have no column `{name}`. Select it in their model.")
    own = Columns(found for found in columns if call.is_data(found.name))
    return Log(call, call.changes(raw(sql)), own.names, as_text=[c.name for c in own if not c.has_equality]), own


def all_upserts(warehouse: Warehouse, model: Model) -> str:
    """Returns a query for every upsert in the log, with the data columns and added columns of `Upserts.source`."""
    log, own = read_log(warehouse, model)
    return as_upserts(warehouse, log, own, log.changes)


def as_upserts(warehouse: Warehouse, log: Log, own: Columns, changes: exp.Expr, *working: str) -> str:
    day = column("_lg_day")
    added = {log.call.day: day, "_first_dt": day, "valid_from": day, "valid_to": exp.convert(date.max)}
    query = tree(
        "select *, $added from (select $own, $working from $changes where _lg_op = 'upsert')",
        added=[named(value, name) for name, value in added.items() if name not in own],
        own=log.own_columns(),
        working=[day, *map(column, working)],
        changes=changes,
    )
    return f"({warehouse.sql(query)})"
