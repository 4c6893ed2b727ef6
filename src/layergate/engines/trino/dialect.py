"""Turns our SQL, which is DuckDB's, into Trino's. sqlglot does most of it; here is what it leaves or gets wrong."""

import math

from sqlglot import exp

from layergate.engines.generic.types import duckdb_type
from layergate.warehouse.transpiler import Transpiler

TRINO = Transpiler("trino", same={"now", "row"})
Type = exp.DataType.Type

TRINO.spells(
    {
        "isinf": "is_infinite({})",
        "isfinite": "is_finite({})",
        "strlen": "length(to_utf8({}))",
        "try_strptime": "try(date_parse({}, {}))",
    }
)
_TYPES = {  # Trino's default precision is milliseconds, and Iceberg's is microseconds
    Type.TIMESTAMP: "timestamp(6)",
    Type.TIMESTAMPNTZ: "timestamp(6)",
    Type.TIMESTAMPTZ: "timestamp(6) with time zone",
    Type.TIME: "time(6)",
    Type.INT128: "decimal(38, 0)",
}


def our_type(trino_type: str) -> str:
    """Returns DuckDB's name for a type, or Trino's own name if there is no equivalent."""
    return duckdb_type(trino_type, "trino") or trino_type.upper()


def with_text_leaves(nested_type: str) -> str:
    """A list, map or struct type with text in place of the members that Trino cannot write as JSON."""
    kind = exp.DataType.build(nested_type, dialect="duckdb")
    for leaf in [part for part in kind.find_all(exp.DataType) if part.this in (Type.TIMESTAMPTZ, Type.TIME, Type.UUID)]:
        leaf.replace(exp.DataType.build("varchar"))
    return kind.sql("duckdb")


@TRINO.rewrites(exp.DataType)
def _precise(kind: exp.DataType) -> exp.Expr | None:
    return exp.DataType.build(_TYPES[kind.this], dialect="trino") if kind.this in _TYPES else None


@TRINO.rewrites(exp.Literal)
def _huge(literal: exp.Literal) -> exp.Expr | None:
    return TRINO.native("decimal '{}'", literal) if literal.is_int and abs(int(literal.name)) >= 2**63 else None


@TRINO.rewrites(exp.Cast)
def _not_finite(cast: exp.Cast) -> exp.Expr | None:
    if cast.this.is_string and cast.is_type(Type.DOUBLE, Type.FLOAT) and not math.isfinite(float(cast.name)):
        cast.this.set("this", {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}[cast.name])
    return None


@TRINO.rewrites(exp.Nullif)
def _without_nan(nullif: exp.Nullif) -> exp.Expr | None:
    """In Trino NaN does not equal itself."""
    return TRINO.native("if(is_nan({0}), null, {0})", nullif.this) if nullif.expression.name == "NaN" else None


@TRINO.rewrites(exp.Avg)
def _unrounded(mean: exp.Avg) -> None:
    """Trino's mean of decimals is rounded to their scale."""
    mean.set("this", exp.Cast(this=mean.this, to=exp.DataType.build("double")))


@TRINO.rewrites(exp.RegexpReplace)
def _everywhere(replace: exp.RegexpReplace) -> None:
    replace.set("modifiers", None)  # we always pass 'g', and Trino always does that


@TRINO.rewrites(exp.NullSafeEQ)
def _joinable(same: exp.NullSafeEQ) -> exp.Expr:
    """Without an `=` to join on, Trino compares every row with every other. Both sides must have one type."""
    text = "coalesce(cast({} as varchar), '')"
    keyed = f"({text.format('{0}')} = {text.format('{1}')} and {{0}} is not distinct from {{1}})"
    return TRINO.native(keyed, same.left, same.right) if same.find_ancestor(exp.Join, exp.Exists) else same


@TRINO.rewrites(exp.Anonymous)
def _in_zone(call: exp.Anonymous) -> exp.Expr | None:
    match call.name.lower(), call.expressions:
        case "timezone", [zone, exp.Cast() as moment] if moment.is_type(Type.TIMESTAMPTZ):
            return TRINO.native("cast(at_timezone({}, {}) as timestamp(6))", moment, zone)
        case "timezone", [zone, local]:
            return TRINO.native("with_timezone({}, {})", local, zone)
    return None
