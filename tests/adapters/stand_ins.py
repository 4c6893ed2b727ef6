"""What a command's process imports first, so that dbt finds the renamed adapters, and ClickHouse runs inside it."""

import os
from importlib.util import find_spec
from pathlib import Path

import dbt.adapters

dbt.adapters.__path__.append(str(Path(__file__).with_name("renamed")))

if find_spec("clickhouse_connect"):
    import clickhouse_connect

    connect = clickhouse_connect.get_client
    clickhouse_connect.get_client = lambda settings, **_: connect(
        interface="chdb", path=os.environ["TEST_CHDB"], settings=settings
    )
