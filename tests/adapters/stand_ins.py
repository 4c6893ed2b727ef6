"""What a command's process imports first, so that dbt finds the renamed adapters, and ClickHouse runs inside it."""

import os
from pathlib import Path

import dbt.adapters

dbt.adapters.__path__.append(str(Path(__file__).with_name("renamed")))

if "TEST_CHDB" in os.environ:
    import clickhouse_connect

    embedded = clickhouse_connect.get_client
    clickhouse_connect.get_client = lambda settings, **_: embedded(
        interface="chdb", path=os.environ["TEST_CHDB"], settings=settings
    )
