"""fakesnow on loopback, in an environment of its own. It is DuckDB underneath, and lacks a few things that dbt sends."""

import sys

import pyarrow as pa
import uvicorn
from fakesnow import arrow, transforms
from fakesnow.cursor import FakeSnowflakeCursor
from fakesnow.server import app
from snowflake.connector import ProgrammingError
from sqlglot import exp

transform = FakeSnowflakeCursor._transform_explode


def adapted(cursor, statement, *args, **kwargs):
    if isinstance(statement, exp.Transaction | exp.Commit):
        statement = exp.select("1")
    for temporary in list(statement.find_all(exp.TemporaryProperty)):
        temporary.pop()
    for size in list(statement.find_all(exp.ByteLength)):
        size.replace(exp.Anonymous(this="strlen", expressions=[size.this]))
    if isinstance(statement, exp.Merge):
        for insert in statement.find_all(exp.Insert):
            for column in insert.expression.find_all(exp.Column):
                column.set("table", column.args.get("table") or exp.to_identifier(statement.args["using"].alias))
    return transform(cursor, statement, *args, **kwargs)


def with_nulls(moments):
    parts = as_parts(moments)
    return pa.StructArray.from_arrays(
        parts.flatten(), fields=list(parts.type), mask=pa.array(moments.is_null().to_pylist(), pa.bool_())
    )


as_parts, arrow.timestamp_to_sf_struct = arrow.timestamp_to_sf_struct, with_nulls


def as_snowflake_says(cursor, *args, **kwargs):
    try:
        return execute(cursor, *args, **kwargs)
    except ProgrammingError as error:
        error.msg = error.msg.replace("does not exist", "does not exist or not authorized")
        raise


execute, FakeSnowflakeCursor.execute = FakeSnowflakeCursor.execute, as_snowflake_says
transforms.numeric_agg_implicit_cast = lambda node: node  # which would sum decimals as floats
FakeSnowflakeCursor._transform_explode = adapted
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
