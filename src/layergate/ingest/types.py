"""How each column of a database is read so that no digit, fraction of a second or time zone is lost."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from layergate.errors import UserError

MAX_DIGITS = 38
_GEOMETRY = "^(geometry|(multi)?(point|linestring|polygon)|geom(etry)?collection)$"


@dataclass(frozen=True)
class ColumnReader:
    name: str
    value: sa.ColumnElement[Any]
    arrow: pa.DataType

    def array(self, cells: Sequence[Any]) -> pa.Array:
        try:
            return pa.array(cells, self.arrow)
        except (pa.ArrowException, TypeError):
            raise UserError(
                f"`{self.name}` holds a value that is no {self.arrow}, such as a zero date or NaN. "
                "Correct it, or ingest a view that makes it NULL."
            ) from None


def column_reader(connection: sa.Connection, column: sa.Column[Any], where: sa.ColumnElement[bool]) -> ColumnReader:
    """A column that has no exact Parquet type is read as the server's own text for it."""
    kind, is_mysql = column.type, connection.dialect.name == "mysql"
    raw = sa.type_coerce(column, sa.types.NullType())  # as the driver gives it

    def read(arrow: pa.DataType, value: Any = raw) -> ColumnReader:
        return ColumnReader(column.name, value, arrow)

    match kind:
        case sa.Boolean():
            return read(pa.bool_())
        case mysql.BIT() | mysql.BIGINT(unsigned=True):
            return read(pa.decimal128(20, 0), sa.type_coerce(sa.cast(column, sa.Numeric(20, 0)), sa.types.NullType()))
        case sa.Integer() | mysql.YEAR():
            return read(pa.int64())
        case mysql.FLOAT():  # which the server would print with six digits
            return read(pa.float32(), raw.op("+")(sa.literal_column("0e0")))
        case sa.Float():
            return read(pa.float32() if isinstance(kind, sa.REAL) and not is_mysql else pa.float64())
        case sa.Numeric() if size := _size(connection, column, where):
            return read(pa.decimal128(*size))
        case sa.DateTime():  # the session is in UTC, which is what MySQL gives a TIMESTAMP in
            return read(pa.timestamp("us", "UTC" if kind.timezone or isinstance(kind, mysql.TIMESTAMP) else None))
        case sa.Date():
            return read(pa.date32())
        case sa.Time(timezone=False) if not is_mysql:  # MySQL's is also a length of time
            return read(pa.time64("us"))
        case sa.LargeBinary() | sa.BINARY() | sa.VARBINARY() | mysql.TINYBLOB() | mysql.MEDIUMBLOB() | mysql.LONGBLOB():
            return read(pa.binary())
        case sa.types.NullType() if is_mysql and _is_geometry(connection, column):  # a cast would give its bytes
            return read(pa.string(), sa.func.st_astext(column))
    return read(pa.string(), sa.cast(column, sa.Text))


def _is_geometry(connection: sa.Connection, column: sa.Column[Any]) -> bool:
    query = sa.text(
        """select 1 from information_schema.columns
        where table_schema = coalesce(:schema, database()) and table_name = :table and column_name = :column
            and data_type regexp :types"""
    )
    names = {"schema": column.table.schema, "table": column.table.name, "column": column.name}
    return bool(connection.scalar(query, names | {"types": _GEOMETRY}))


def _size(connection: sa.Connection, column: sa.Column[Any], where: sa.ColumnElement[bool]) -> tuple[int, int] | None:
    """The column's precision and scale. PostgreSQL's plain `numeric` declares none, so its values are measured."""
    precision, scale = getattr(column.type, "precision", None), getattr(column.type, "scale", None) or 0
    if precision:
        return (precision, scale) if 0 <= scale <= precision <= MAX_DIGITS else None
    measured = sa.select(sa.func.max(sa.func.scale(column)), sa.func.max(sa.func.abs(column))).where(where)
    found: Any = connection.execute(measured).one()
    scale, largest = max(found[0] or 0, 9), Decimal(found[1] or 0)
    return (MAX_DIGITS, scale) if largest.is_finite() and max(largest.adjusted() + 1, 0) + scale <= MAX_DIGITS else None
