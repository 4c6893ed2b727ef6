"""Finds the landed values that hold the character NUL, for an engine that cannot store it."""

from collections.abc import Iterator

from layergate.errors import Location
from layergate.landing.fields import Layout
from layergate.landing.problems import Problem
from layergate.project.files import ROWS_PER_FILE
from layergate.warehouse.columns import Kind
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import quote

_ESCAPED = r"(^|[^\\])(\\\\)*\\u0000"


def nul_problems(embedded: DuckDB, landed: str, layout: Layout, day_column: str) -> Iterator[Problem]:
    for column in embedded.columns(landed):
        if column.name == "_change" or not (column.kind is Kind.TEXT or column.is_nested):
            continue
        name = quote(column.name)
        if column.type == "JSON" or column.is_nested:
            has_nul = f"regexp_matches(to_json({name})::varchar, '{_ESCAPED}')"
        else:
            has_nul = f"contains({name}::varchar, chr(0))"
        tally = f"select {quote(day_column)}, _file, min(_change.seq) % {ROWS_PER_FILE}, count(*) from {landed}"
        for day, file, row, rows in embedded.rows(f"{tally} where {has_nul} group by all order by all"):
            text = (
                f"In row {row}, `{column.name}` holds the character NUL, which this warehouse cannot store. Remove it."
            )
            yield Problem(day, Location(f"{layout.spec.folder.rstrip('/')}/{file}"), text, rows=rows)
