"""Names a warehouse's types as DuckDB does."""

import re
from collections.abc import Mapping
from functools import cache

import duckdb
import sqlglot
from sqlglot import exp

from layergate.warehouse.columns import Column, Kind

Type = exp.DataType.Type
_SIZED = (Type.TIMESTAMP, Type.TIMESTAMPNTZ, Type.TIMESTAMPTZ, Type.TIME, Type.VARCHAR, Type.CHAR)


def our_type(native: str, dialect: str, corrections: Mapping[str, str]) -> str:
    """A type that we have no name for keeps its own, in lower case. So does one that is corrected to nothing."""
    corrected = native
    for pattern, replacement in corrections.items():
        corrected = found.expand(replacement) if (found := re.fullmatch(pattern, corrected)) else corrected
    if corrected != native and Column("", corrected).kind is not Kind.OTHER:
        return corrected
    return (corrected and duckdb_type(corrected, dialect)) or native.lower()


@cache
def duckdb_type(native: str, dialect: str) -> str | None:
    try:
        kind = exp.DataType.build(native, dialect=dialect)
        for sized in (part for part in kind.find_all(exp.DataType) if part.this in _SIZED):
            sized.set("expressions", None)
        with duckdb.connect() as connection:
            return str(connection.sqltype(kind.sql("duckdb")))
    except (sqlglot.errors.SqlglotError, duckdb.Error):
        return None
