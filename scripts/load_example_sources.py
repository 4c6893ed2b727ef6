"""Loads the example's landed files into the Trino tables that its buffer layer reads on a cluster.

dbt build -s 'buffer.*'                             # on DuckDB, which reads the files
python scripts/load_example_sources.py --host HOST --port PORT --user USER --catalog CATALOG
"""

import argparse
from pathlib import Path
from typing import Any

import duckdb
import trino

from layergate.engines.trino.warehouse import Trino
from layergate.project.nodes import Relation
from layergate.warehouse.columns import FLOATS
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import quote

SOURCES = (("flights", "departures"), ("flights", "status"), ("weather", "hourly"))
SPECIAL = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def upload(local: duckdb.DuckDBPyConnection, rows: str, connection: Any, schema: str, name: str) -> None:
    """Replaces a Trino table with a DuckDB table or query."""
    cluster, columns = Trino(connection), DuckDB(local).columns(rows)
    texts = local.sql(f"select columns(*)::varchar from {rows}").to_arrow_table().to_pydict()
    for column in columns:
        if column.kind in FLOATS:
            texts[column.name] = [SPECIAL.get(text, text) for text in texts[column.name]]
    typed = ", ".join(f"{quote(c.name)}::{c.type} as {quote(c.name)}" for c in columns)
    with cluster.scratch():
        cluster.copy_out(
            f"(select {typed} from {cluster.register(**texts)})", Relation(connection.catalog, schema, name)
        )


def load(warehouse_file: Path, connection: Any) -> None:
    with duckdb.connect(warehouse_file, read_only=True) as local:
        for schema, name in SOURCES:
            order = ", _change.seq as _seq, _change.op as _op" if name == "status" else ""
            rows = f"(select * exclude (_file, _change){order} from buffer_{schema}_{name})"
            upload(local, rows, connection, schema, name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for option in ("host", "port", "user", "catalog"):
        parser.add_argument(f"--{option}", required=True)
    load(Path("warehouse.duckdb"), trino.dbapi.connect(**vars(parser.parse_args()), schema="example"))
