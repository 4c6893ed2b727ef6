"""dbt's adapter for duckdb, under a type that layergate has never heard of."""

from dataclasses import dataclass
from pathlib import Path

from dbt.adapters.base import AdapterPlugin
from dbt.adapters.duckdb import DuckDBAdapter, DuckDBConnectionManager
from dbt.adapters.duckdb.credentials import DuckDBCredentials


@dataclass
class Credentials(DuckDBCredentials):
    @property
    def type(self):
        return "otherduck"


class Connections(DuckDBConnectionManager):
    TYPE = "otherduck"


class OtherDuckAdapter(DuckDBAdapter):
    ConnectionManager = Connections


Plugin = AdapterPlugin(OtherDuckAdapter, Credentials, str(Path(__file__).parent), ["duckdb"], "dbt_otherduck")
