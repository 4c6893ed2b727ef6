"""Loads a buffer from its source's table, on an engine that cannot read files, and adds the columns of files."""

from collections.abc import Collection
from datetime import date

from layergate.errors import Location, UserError
from layergate.project.files import CHANGE_TYPE, LOGS, SNAPSHOT
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.warehouse.base import Warehouse
from layergate.warehouse.sql import literal, on_days, quote, quote_all

OWN_COLUMNS = ("_file", "_change", "_seq", "_op")
_OP = (
    "case when lower(_op) in ('d', 'delete') then 'delete' "
    "when lower(_op) in ('t', 'truncate') then 'truncate' else 'upsert' end"
)


def check_table(warehouse: Warehouse, project: Project, node: Node, source: Node) -> None:
    assert source.files
    reading, where = f"On {warehouse.name}, {node.name} reads the table {source.relation}", Location(source.path)
    if not warehouse.exists(source.relation):
        raise UserError(f"{reading}, which does not exist. Load it, or set the source's `schema`.", where)
    columns = warehouse.columns(source.in_sql)
    needed = {column.name: "it is declared" for column in source.columns if not column.reading.optional}
    needed[source.partition or "dt"] = "it gives each row's day"
    if "_change" not in columns and project.readers_by_key(node):
        needed["_seq"] = "this number orders the changes to a key within a day"
    if "_change" not in columns and source.files.format in LOGS:
        needed["_op"] = "it tells a delete from an update"
    for name in (name for name in needed if name not in columns):
        raise UserError(f"{reading}, which lacks the column `{name}`: {needed[name]}.", where)
    if warehouse.rows(f"select 1 from {source.in_sql} where {_day(warehouse, project, source)} is null limit 1"):
        raise UserError(f"{reading}, where some rows have no day in `{source.partition or 'dt'}`. Fill it in.", where)


def rows_of(warehouse: Warehouse, project: Project, node: Node, source: Node, days: Collection[date]) -> str:
    columns, day = warehouse.columns(source.in_sql), _day(warehouse, project, source)
    if "_seq" in columns and "_change" not in columns and days:
        _check_order(warehouse, project, node, source, days)
    cells = [quote(c.name) if c.name in columns else f"null::{c.type} as {quote(c.name)}" for c in source.columns]
    order, op = "_seq" if "_seq" in columns else "0", _OP if "_op" in columns else "'upsert'"
    origin = SNAPSHOT if source.files and source.files.snapshot else None
    made = {
        "_file": f"{literal(str(source.relation))}::varchar",
        "_change": f"row({order}, {op}, null, null, null, {literal(origin)})::{CHANGE_TYPE}",
    }
    cells += [f"{day} as {quote(node.partition or 'dt')}"]
    cells += [name if name in columns else f"{sql} as {name}" for name, sql in made.items()]
    return f"(select {', '.join(cells)} from {source.in_sql} where {on_days(day, days)})"


def _check_order(warehouse: Warehouse, project: Project, node: Node, source: Node, days: Collection[date]) -> None:
    """Refuses ties in `_seq`, with which current rows and a zipper could disagree on a key's last change."""
    assert source.files
    columns, day = warehouse.columns(source.in_sql), _day(warehouse, project, source)
    keys = [tuple(source.files.key)] if source.files.key else [r.unique_key for r in project.readers_by_key(node)]
    for key in {tuple(name.strip('"') for name in key if name != "valid_from") for key in keys}:
        if all(name in columns for name in key):
            rows = f"select distinct * from {source.in_sql} where {on_days(day, days)}"
            tied = f"select {day} as day from ({rows}) group by 1, _seq, {quote_all(key)}"
            tied += " having count(*) > 1 or _seq is null"
            if first := warehouse.value(f"select min(day) from ({tied})"):
                problem = f"On {first}, `_seq` in {source.relation} is NULL, or the same for two changes to one key."
                raise UserError(f"{problem} Number each key's changes in their order.", Location(source.path))


def undeclared(warehouse: Warehouse, source: Node) -> list[str]:
    known = [*OWN_COLUMNS, (source.partition or "dt").lower(), *(column.name.lower() for column in source.columns)]
    return [name for name in warehouse.columns(source.in_sql).names if name not in known]


def _day(warehouse: Warehouse, project: Project, source: Node) -> str:
    column = warehouse.columns(source.in_sql).partition(source.partition or "dt")
    assert column
    return str(column.day(project.config.timezone))
