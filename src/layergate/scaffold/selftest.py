"""The project of `layergate selftest`: each kind of node with the gate, and once more without it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from layergate.project.config import CONFIG_FILE
from layergate.project.place import DBT_PROJECT_FILE

WINDOW = ("--event-time-start", "2024-01-01", "--event-time-end", "2024-01-02")
_ALL = "select id, cast(amount as decimal(9, 2)) as amount, dt from {{ ref('input') }}"
_LATER = "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
_UNROUNDED = "select id, {{ 'amount' if is_incremental() else 'cast(amount as decimal(9, 2)) as amount' }}, dt"
_INCREMENTAL = {"materialized": "incremental"}
_MICROBATCH = {"incremental_strategy": "microbatch", "event_time": "dt", "begin": "2024-01-01", "batch_size": "day"}
_MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "a_table": (_ALL, {"materialized": "table"}),
    "an_append": (f"{_ALL} {_LATER}", _INCREMENTAL),
    "a_cast": (f"{_UNROUNDED} from {{{{ ref('input') }}}} {_LATER}", _INCREMENTAL),
    "an_upsert": (f"{_ALL} {_LATER}", _INCREMENTAL | {"unique_key": "id"}),
    "a_microbatch_by_key": (_ALL, _INCREMENTAL | _MICROBATCH | {"unique_key": "id"}),
    "a_microbatch_by_partition": (_ALL, _INCREMENTAL | _MICROBATCH | {"partition_by": "dt"}),
}
KINDS = [*_MODELS, "a_view", "a_snapshot", "a_seed"]
SPOILED_BY = {"value": KINDS, "rounding": ["a_cast"]}
_SNAPSHOT = "{{ config(unique_key='id', strategy='check', check_cols=['amount']) }}"
_MACROS = """
{% macro generate_schema_name(custom, node) %}{{ var('schema') }}{% endmacro %}
{% test positive(model, column_name) %}select * from {{ model }} where {{ column_name }} <= 0{% endtest %}
"""


def write_project(root: Path, profile: str, schema: str) -> None:
    described: dict[str, list[dict[str, Any]]] = {"models": [], "seeds": [], "snapshots": []}
    for kind in KINDS:
        allowed = {"accepted_values": {"values": [10, 20, 30, 40], "quote": False}}
        tests = ["not_null", "unique", allowed] if kind != "a_cast" else ["unique", "positive"]
        node = {"name": kind, "columns": [{"name": "amount", "data_tests": tests}]}
        described[{"a_seed": "seeds", "a_snapshot": "snapshots"}.get(kind, "models")].append(node)
    settings = {"name": "layergate_selftest", "profile": profile, "vars": {"schema": schema}}
    _write(root / DBT_PROJECT_FILE, yaml.safe_dump(settings))
    _write(root / CONFIG_FILE, "ledger: sqlite:///ledger.db\n")
    _write(root / "models/tests.yml", yaml.safe_dump(described))
    _write(root / "macros/selftest.sql", _MACROS)
    for prefix in ("", "plain_"):
        for kind, (sql, config) in _MODELS.items():
            _write(root / f"models/{prefix}{kind}.sql", f"{{{{ config({config}) }}}}\n{sql}")
        snapshot = f"{{% snapshot {prefix}a_snapshot %}}{_SNAPSHOT}{_ALL}{{% endsnapshot %}}"
        _write(root / f"snapshots/{prefix}a_snapshot.sql", snapshot)


def write_rows(root: Path, rows: Sequence[tuple[int, float]]) -> None:
    """All are on one day."""
    select = " union all ".join(
        f"select cast({key} as {{{{ dbt.type_int() }}}}) as id, cast({amount} as decimal(12, 3)) as amount, "
        f"cast('2024-01-01 00:00:00' as {{{{ dbt.type_timestamp() }}}}) as dt"
        for key, amount in rows
    )
    _write(root / "models/input.sql", f"{{{{ config(materialized='table', event_time='dt') }}}}\n{select}")
    for prefix in ("", "plain_"):
        _write(root / f"models/{prefix}a_view.sql", select)
        _write(root / f"seeds/{prefix}a_seed.csv", "id,amount\n" + "".join(f"{a},{b}\n" for a, b in rows))


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(exist_ok=True)
    file.write_text(text, encoding="utf-8")
