"""Encodes DuckDB's values so that its `hash` and `=` tell apart all that a reader can.

By themselves they take the 128-bit 0 and -1 alike, `[]` and NULL, 0.0 and -0.0, a month and 30 days, and text that a
collation calls equal.
"""

from typing import Any

from layergate.warehouse.sql import literal, quote

_EXACT = {
    *("boolean", "tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger", "ubigint", "date"),
    *("time", "timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns", "timestamp with time zone", "blob"),
}
_DIGITS_IN_64_BITS = 18


def parts(value: str, kind: Any) -> list[str]:
    """Plain values that together identify `value`. `kind` is its type, as DuckDB's Python client describes it."""
    if kind.id in _EXACT or (kind.id == "decimal" and kind.children[0][1] <= _DIGITS_IN_64_BITS):
        return [value]
    if kind.id in ("float", "double"):
        return [value, f"({value} = 0 and signbit({value}))"]
    if kind.id == "struct":  # `hash` would combine a nested row with its neighbours such that values could swap places
        fields = enumerate(kind.children, start=1)
        nested = (parts(f"struct_extract_at({value}, {i})", member) for i, (_, member) in fields)
        return [f"({value} is null)", *(part for each in nested for part in each)]
    return [f"encode({_text(value, kind, 0)})"]  # bytes have no collation


def _text(value: str, kind: Any, depth: int) -> str:
    member = f"member_{depth}"

    def listed(members: list[str]) -> str:
        return f"case when {value} is not null then to_json([{', '.join(members)}])::varchar end"

    def each(rows: str, text: str) -> str:
        return f"to_json(list_transform({rows}, lambda {member}: {text}))::varchar"

    match kind.id:
        case "list" | "array":
            return each(value, _text(member, kind.children[0][1], depth + 1))
        case "map":
            pair = (_text(f"{member}.{quote(name)}", own, depth + 1) for name, own in kind.children)
            return each(f"map_entries({value})", f"[{', '.join(pair)}]")
        case "struct" | "tuple":
            fields = enumerate(kind.children, start=1)
            return listed([_text(f"struct_extract_at({value}, {i})", own, depth) for i, (_, own) in fields])
        case "union":
            members = (_text(f"union_extract({value}, {literal(name)})", own, depth) for name, own in kind.children[1:])
            return listed([f"union_tag({value})::varchar", *members])
        case "variant":
            return listed([f"variant_typeof({value})", f"{value}::json::varchar"])
        case "timestamp with time zone":  # infinity has no number
            return f"coalesce(epoch_us({value})::varchar, {value}::varchar)"
        case "timestamptz_ns":
            return f"coalesce(epoch_ns({value})::varchar, {value}::varchar)"
    return f"{value}::varchar"
