"""Turns our SQL into PostgreSQL's. sqlglot does most of it; here is what it leaves or gets wrong."""

from sqlglot import exp

from layergate.engines.postgres.statements import with_aliases
from layergate.project.files import CHANGE_FIELDS
from layergate.warehouse.regex import spelled_out
from layergate.warehouse.transpiler import Transpiler

Type = exp.DataType.Type

TRY_CAST = "pg_temp.layergate_try_cast"
CREATE_TRY_CAST = f"""
create or replace function {TRY_CAST}(value anyelement, kind text, wanted anycompatible, out result anycompatible)
language plpgsql as $$ begin
    execute 'select $1::' || kind into result using value;
exception when data_exception or cannot_coerce then result := null;
end $$"""

_LEAP_YEAR = "([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)"
_DATE = (  # with `_` for the separator
    "^(?!0000)([0-9]{4}_((0[13578]|1[02])_(0[1-9]|[12][0-9]|3[01])|(0[469]|11)_(0[1-9]|[12][0-9]|30)"
    f"|02_(0[1-9]|1[0-9]|2[0-8]))|{_LEAP_YEAR}_02_29)"
)
_TYPES = {Type.INT128: "numeric", Type.JSON: "jsonb"}


class _Postgres(Transpiler):
    def assembled(self, sql: str) -> str:
        return with_aliases(sql)


POSTGRES = _Postgres("postgres", same={"now", "row", "timezone", "current_setting", "hash_record_extended"})
_native = POSTGRES.native


@POSTGRES.rewrites(exp.DataType)
def _type(kind: exp.DataType) -> exp.Expr | None:
    if kind.this == Type.ENUM:
        return exp.DataType(this=Type.USERDEFINED, kind=exp.Var(this=kind.expressions[0].name))
    if kind.this == Type.DECIMAL and kind.expressions and kind.expressions[0].name == "MAX":
        return exp.DataType(this=Type.DECIMAL)
    return exp.DataType.build(_TYPES[kind.this], dialect="postgres") if kind.this in _TYPES else None


@POSTGRES.rewrites(exp.Column)
def _field_of_change(column: exp.Column) -> exp.Expr | None:
    """`_change` is jsonb. Its positions compare by code point, as on the other engines."""
    if column.table != "_change":
        return None
    field = f"(_change ->> '{column.name}')"
    return exp.Var(this=f"{field}::bigint" if column.name == "seq" else f'({field} collate "C")')


@POSTGRES.rewrites(exp.Cast)
def _new_change(cast: exp.Cast) -> exp.Expr | None:
    if not cast.is_type(Type.STRUCT):
        return None
    fields = ", ".join(f"'{name}', {{}}" for name in ("seq", *CHANGE_FIELDS))
    return _native(f"jsonb_build_object({fields})", *cast.this.expressions)


@POSTGRES.rewrites(exp.TryCast)
def _try_cast(cast: exp.TryCast) -> exp.Expr:
    """sqlglot would emit a cast that can fail, so we call our own function. Text to date avoids it, for speed."""
    value, kind = cast.this, cast.to
    if isinstance(value, exp.Null):
        return exp.Cast(this=value, to=kind)
    if kind.is_type(Type.DATE) and isinstance(value, exp.Cast) and value.is_type(*exp.DataType.TEXT_TYPES):
        return _date_if_valid(value, _DATE.replace("_", "-") + "($|[ T])")
    return _native(f"{TRY_CAST}({{}}, {{}}, null::{{}})", value, exp.Literal.string(kind.sql("postgres")), kind)


def _date_if_valid(text: exp.Expr, pattern: str) -> exp.Expr:
    return _native('case when {0} collate "C" ~ {1} then left({0}, 10)::date end', text, exp.Literal.string(pattern))


@POSTGRES.rewrites(exp.NullSafeEQ)
def _joinable(same: exp.NullSafeEQ) -> exp.Expr | None:
    """Without an `=` to join on, every row is compared with every other. Arrays are equal where their NULLs are.

    The planner folds each `case` away, once it has given both sides one type.
    """
    if not same.find_ancestor(exp.Join, exp.Exists):
        return None
    both = "array[case when true then {0} else {1} end] = array[case when false then {0} else {1} end]"
    return _native(f"({both})", same.left, same.right)


@POSTGRES.rewrites(exp.Not)
def _anti_join(negation: exp.Not) -> exp.Expr | None:
    """Rewrites `not in`, which rescans a subquery larger than `work_mem` for each row. Ours never return NULL."""
    if not isinstance(negation.this, exp.In) or not (query := negation.this.args.get("query")):
        return None
    lookup = "not exists (select 1 from {1} as layergate_keys (layergate_key) where layergate_key = {0})"
    return _native(lookup, negation.this.this, query)


@POSTGRES.rewrites(exp.Unnest)
def _series(unnest: exp.Unnest) -> exp.Expr | None:
    """Drops the `unnest` around a series, because PostgreSQL's `generate_series` returns rows and not a list."""
    series = unnest.expressions[0]
    return exp.Table(this=series, alias=unnest.args.get("alias")) if isinstance(series, exp.GenerateSeries) else None


@POSTGRES.rewrites(exp.Explode)
def _selected_series(unnest: exp.Explode) -> exp.Expr | None:
    """Does the same in a select list."""
    return unnest.this if isinstance(unnest.this, exp.GenerateSeries) else None


def _escaped(code: int) -> str:
    return rf"\U{code:08x}"


@POSTGRES.rewrites(exp.RegexpLike, exp.RegexpReplace)
def _regex(call: exp.Expr) -> None:
    call.set("expression", exp.Literal.string(spelled_out(call.expression.name, _escaped, {r"\z": r"\Z"})))


@POSTGRES.rewrites(exp.Like)
def _no_escape(like: exp.Like) -> exp.Expr | None:
    """Turns off the backslash escape, which PostgreSQL's `like` has by default and DuckDB's does not."""
    return None if isinstance(like.parent, exp.Escape) else _native("({} escape '')", like)


POSTGRES.spells(
    {
        "isinf": "(abs({}) = 'Infinity'::float8)",
        "isfinite": "(abs({}) < 'Infinity'::float8)",  # NaN sorts above it
        "minute": "extract(minute from {})",
        "second": "floor(extract(second from {}))",
        "contains": "(strpos({}, {}) > 0)",
        "countif": "count(*) filter (where {})",
        "arraysort": "(array(select unnest({}) order by 1))",
        "strlen": "octet_length({})",
    }
)


@POSTGRES.rewrites(exp.Anonymous)
def _compact_day(call: exp.Anonymous) -> exp.Expr | None:
    """`try_strptime` is only ever of a day written like 20240301."""
    is_parse = call.name.lower() == "try_strptime"
    return _date_if_valid(call.expressions[0], _DATE.replace("_", "") + "$") if is_parse else None
