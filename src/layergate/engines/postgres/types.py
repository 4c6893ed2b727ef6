"""Maps PostgreSQL's types to DuckDB's names, and converts values to and from the text that COPY uses."""

import re

from layergate.errors import UserError
from layergate.warehouse.columns import Column, Kind
from layergate.warehouse.sql import literal, quote

ANY_DECIMAL = "DECIMAL(MAX)"
"""A `numeric` without a precision."""
_OURS = {
    "smallint": "SMALLINT",
    "integer": "INTEGER",
    "bigint": "BIGINT",
    "real": "FLOAT",
    "double precision": "DOUBLE",
    "boolean": "BOOLEAN",
    "text": "VARCHAR",
    "character varying": "VARCHAR",
    "character": "VARCHAR",
    "citext": "VARCHAR",
    "name": "VARCHAR",
    "uuid": "UUID",
    "json": "JSON",
    "jsonb": "JSON",
    "bytea": "BLOB",
    "date": "DATE",
    "interval": "INTERVAL",
    "time without time zone": "TIME",
    "time with time zone": "TIME WITH TIME ZONE",
    "timestamp without time zone": "TIMESTAMP",
    "timestamp with time zone": "TIMESTAMP WITH TIME ZONE",
}
_STORED = {ours: theirs for theirs, ours in reversed(_OURS.items())} | {
    "JSON": "jsonb",
    "TINYINT": "smallint",
    "UTINYINT": "smallint",
    "USMALLINT": "integer",
    "UINTEGER": "bigint",
    "UBIGINT": "numeric(20, 0)",
    "HUGEINT": "numeric(39, 0)",
    "UHUGEINT": "numeric(39, 0)",
    "TIMESTAMP_S": "timestamp",
    "TIMESTAMP_MS": "timestamp",
    ANY_DECIMAL: "numeric",
}


def our_type(theirs: str, precision: int | None = None, scale: int | None = None) -> str:
    """Returns DuckDB's name for a type, or PostgreSQL's own name if there is no equivalent."""
    if theirs.endswith("[]"):
        return our_type(theirs.removesuffix("[]")) + "[]"
    if theirs == "numeric":
        return f"DECIMAL({precision},{scale})" if precision and precision <= 1000 else ANY_DECIMAL
    return _OURS.get(theirs, theirs)


def stored_type(column: Column) -> str:
    """Returns the PostgreSQL type for a column of landed files. Structs, maps and nested lists become jsonb."""
    if member := _member(column):
        return stored_type(member) + "[]"
    if column.is_nested:
        return "jsonb"
    if column.type not in _STORED and column.kind not in (Kind.DECIMAL, Kind.TEXT):
        raise UserError(f"PostgreSQL has no type that holds {column.type} exactly. Declare `{column.name}` as VARCHAR.")
    return _STORED.get(column.type) or ("text" if column.kind is Kind.TEXT else column.type.lower())


def for_upload(column: Column, value: str) -> str:
    """SQL for the embedded database: a value as the text that PostgreSQL reads."""
    if member := _member(column):
        escaped = rf"""replace(replace({for_upload(member, "member")}, '\', '\\'), '"', '\"')"""
        members = f"""list_transform({value}, lambda member: coalesce('"' || {escaped} || '"', 'NULL'))"""
        return f"case when {value} is not null then '{{' || coalesce(array_to_string({members}, ','), '') || '}}' end"
    if column.is_nested:
        return f"to_json({value})::varchar"
    return rf"'\x' || hex({value})" if column.type == "BLOB" else f"{value}::varchar"


def for_download(column: Column) -> str:
    """Returns PostgreSQL's SQL for a column, in a form that `from_download` can read."""
    name = quote(column.name)
    if column.is_nested and column.type.startswith("DECIMAL"):
        return f"to_json({name}::text[])"  # a number in JSON would be read as a double
    return f"encode({name}, 'hex')" if column.type == "BLOB" else f"to_json({name})" if column.is_nested else name


def from_download(column: Column, text: str) -> str:
    """Returns DuckDB's SQL that converts downloaded text to the column's type. An unknown type stays text."""
    is_known = re.sub(r"\(.*|\[]", "", column.type) in (*_OURS.values(), "DECIMAL") and ANY_DECIMAL not in column.type
    if column.type == "BLOB":
        return f"from_hex({text})"
    if column.is_nested:  # an array can have more dimensions than its type says
        flat = f"{text}::json::{column.type if is_known and 'BLOB' not in column.type else 'varchar[]'}"
        refusal = literal(f"`{column.name}` holds an array of arrays. Select it as to_jsonb({column.name}).")
        return f"case when {text} like '[[%' and {column.type != 'JSON[]'} then error({refusal}) else {flat} end"
    if column.type == "INTERVAL":
        return f"replace({text}, '+', '')::interval"
    return f"{text}::{column.type}" if is_known else text


def enum_type(name: str) -> str:
    return f"ENUM({literal(name)})"


def _member(column: Column) -> Column | None:
    """Returns the element of a list of scalar values as a column, or None for any other type."""
    member = Column(column.name, re.sub(r"\[\d*]$", "", column.type))
    return member if member.type != column.type and not member.is_nested else None
