"""Type rules take the engine's type names, as they do when GX runs on SQL, and those of pandas and Spark."""

import re

from great_expectations.expectations import Expectation

from layergate.errors import UserError
from layergate.rules.metrics.domain import Rows
from layergate.rules.verdict import Finding
from layergate.warehouse.base import ForRules
from layergate.warehouse.columns import Column, Kind

_OTHER_NAMES: dict[str, tuple[Kind | str, ...]] = {
    r"int_?|int64|longtype": (Kind.INTEGER,),
    r"int32|integertype": ("TINYINT", "SMALLINT", "INTEGER"),
    r"int16|shorttype": ("TINYINT", "SMALLINT"),
    r"int8|bytetype": ("TINYINT",),
    r"float_?|float64|doubletype|double_precision": (Kind.DOUBLE, Kind.FLOAT, Kind.DECIMAL),
    r"float32|floattype": (Kind.FLOAT,),
    r"number": (Kind.INTEGER, Kind.DECIMAL, Kind.DOUBLE, Kind.FLOAT),
    r"decimaltype": (Kind.DECIMAL,),
    r"bool_|booleandtype|booleantype": (Kind.BOOLEAN,),
    r"str_?|unicode|string(\[\w+\]|d?type)?|category|categoricaldtype(type)?": (Kind.TEXT,),
    r"object_?|o|dtype\('o'\)": (Kind.TEXT, Kind.DATE, Kind.TIME, Kind.OTHER),
    r"datetime64(\[\w+\])?|<m8\[\w+\]": (Kind.TIMESTAMP, Kind.DATE),
    r"datetime64\[\w+, ?.+\]|datetimetzdtype|timestamp_l?tz": (Kind.ZONED,),
    r"timestamp_?ntz(type)?": (Kind.TIMESTAMP,),
    r"timestamptype": (Kind.TIMESTAMP, Kind.ZONED),
    r"datetype": (Kind.DATE,),
    r"timedelta(64(\[\w+\])?)?": ("INTERVAL",),
}
"""The column types that each name matches. pandas reads a decimal as `float64`, so that name matches decimals too."""


def judge_type(warehouse: ForRules, rows: Rows, expectation: Expectation) -> Finding:
    column = rows.columns[expectation.column]
    wanted = expectation.type_list if hasattr(expectation, "type_list") else [expectation.type_]
    answers = [_matches(warehouse, column, spelling) for spelling in wanted or ()]
    if answers and all(answer is None for answer in answers):
        raise UserError(f"`{wanted[0]}` is no type of the warehouse, pandas or Spark. The column is {column.type}.")
    return Finding(wanted is None or any(answers), {"observed_value": column.type})


def _matches(warehouse: ForRules, column: Column, spelling: str) -> bool | None:
    """Whether the column has this type, or None for an unknown name.

    In capitals, a name that the engine knows has only the engine's meaning.
    """
    known = warehouse.type_name(spelling)
    name = known or spelling.upper()
    if name == column.type or ("(" not in spelling and _without_size(name) == _without_size(column.type)):
        return True
    for pattern, meanings in _OTHER_NAMES.items() if not (known and spelling.isupper()) else ():
        if re.fullmatch(pattern, spelling, re.I):
            return column.kind in meanings or column.type in meanings
    return False if known or spelling.upper() in ("ENUM", "STRUCT", "MAP", "UNION") else None


def _without_size(name: str) -> str:
    """DECIMAL stands for any DECIMAL(p, s), but not for a list of them."""
    return name.partition("(")[0] if name.endswith(")") else name
