"""What a model's result depends on besides its SQL and tables: stored functions, the connection and the clock."""

from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass
from uuid import uuid4

from sqlglot import exp

from layergate.partitions.known import Known
from layergate.text import digest
from layergate.warehouse.base import Function, QueryError, Warehouse
from layergate.warehouse.statements import called_names

SETTINGS, SIGNATURE = "a setting such as the time zone", "the arguments or result of the function"
_CLOCKS = (exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentTime, exp.Localtimestamp, exp.Localtime)
_CLOCK_NAMES = ("now", "today", "get_current_timestamp", "current_localtimestamp", "transaction_timestamp")
_READ_A_SETTING = ("current_setting", "getenv")
_PASS_ROWS_ON = (
    *(exp.Select, exp.Subquery, exp.From, exp.Where, exp.Table, exp.TableAlias, exp.With, exp.CTE),
    *(exp.Column, exp.Star, exp.Alias, exp.Identifier, exp.Literal),
)
_UTC = ("Etc/UTC", "GMT", "Etc/GMT", "UCT", "Universal", "Zulu")


@dataclass(frozen=True)
class Surroundings:
    """What of them a model's SQL uses."""

    calls: Set[str] = frozenset()
    """The names that may be of stored functions."""
    computes: bool = True
    """Whether it may do more than pass values on, so that the connection's settings can matter."""
    asked: Set[str] = frozenset()
    """Its calls that read a setting by name."""


def surroundings_of(query: exp.Expr | None, sql: str, dialect: str, computes: bool) -> Surroundings:
    """`query` is `sql` parsed, if it can be. `computes` says that a macro or a hook does so besides."""
    calls = {name for name in called_names(sql, dialect) if not name.startswith("layergate_")}
    if query is None:
        return Surroundings(calls)
    marks = [call for call in query.find_all(exp.Anonymous) if call.name.lower().startswith("layergate_")]
    passes_on = all(type(node) in _PASS_ROWS_ON or any(node is mark for mark in marks) for node in query.walk())
    asking = (call for call in query.find_all(exp.Anonymous) if call.name.lower() in _READ_A_SETTING)
    return Surroundings(calls, computes or not passes_on, {call.sql(dialect) for call in asking})


def reads_clock(query: exp.Expr) -> bool:
    calls = (call.name.lower() for call in query.find_all(exp.Anonymous))
    return query.find(*_CLOCKS) is not None or any(name in _CLOCK_NAMES for name in calls)


def stored_functions(warehouse: Warehouse, known: Known, names: Set[str]) -> dict[str, Function]:
    """The stored functions among `names`, and all that those call in turn."""
    found: dict[str, Function] = {}
    while unseen := names - found.keys() - known.not_functions:
        found |= (new := warehouse.functions(unseen))
        known.not_functions |= unseen - new.keys()
        code = (sql for function in new.values() for sql in function.code)
        names = {name for sql in code for name in called_names(sql, warehouse.dialect.name)}
    return found


def function_fingerprints(functions: dict[str, Function]) -> Iterator[tuple[str, str]]:
    for name, function in functions.items():
        if function.is_pure:
            yield f"the function {name}", digest(function.body)
            yield f"{SIGNATURE} {name}", digest(function.signature)
        else:
            yield f"what the function {name} reads may have", uuid4().hex


def settings_fingerprint(warehouse: Warehouse, known: Known, asked: Set[str]) -> str:
    zone, *others = known.settings or warehouse.settings()
    known.settings = None if known.settings is None else [zone, *others]
    for call in sorted(asked):
        with suppress(QueryError):  # a pre-hook sets it, and is part of the fingerprint itself
            others.append(warehouse.value(f"select {warehouse.raw_sql(call)}"))
    return digest("UTC" if zone in _UTC else zone, others)
