"""dbt's adapter for postgres, under a type that layergate has never heard of."""

from dataclasses import dataclass
from pathlib import Path

from dbt.adapters.base import AdapterPlugin
from dbt.adapters.postgres import PostgresAdapter, PostgresConnectionManager
from dbt.adapters.postgres.connections import PostgresCredentials


@dataclass
class Credentials(PostgresCredentials):
    @property
    def type(self):
        return "otherpg"


class Connections(PostgresConnectionManager):
    TYPE = "otherpg"


class OtherPgAdapter(PostgresAdapter):
    ConnectionManager = Connections


Plugin = AdapterPlugin(OtherPgAdapter, Credentials, str(Path(__file__).parent), ["postgres"], "dbt_otherpg")
