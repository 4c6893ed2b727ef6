"""Which published rows an increment's write can change or remove. Unless that is proven, it can reach them all."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from layergate.engines.generic.capabilities import Capabilities
from layergate.gate.data_tests import needs_only_written_rows
from layergate.gate.job import Job
from layergate.rules.metrics.domain import sql_column
from layergate.warehouse.base import ForTests
from layergate.warehouse.sql import all_of, quote, table

ALL, NONE = "1 = 1", "1 = 0"  # some engines have no booleans
_BY_KEY = ("append", "merge", "delete+insert", "delete_insert")


def reached_rows(warehouse: ForTests, known: Capabilities, job: Job, model: Any, batch: str) -> str:
    """A condition that is true for each of them, and never NULL."""
    config, held = model.config, warehouse.columns(table(job.target))
    is_retyped = warehouse.columns(batch).types != held.types
    if job.node.materialized != "incremental" or (is_retyped and config.on_schema_change not in (None, "ignore")):
        return ALL

    def sharing(keys: Sequence[Any]) -> str:
        """Each column is compared by itself, which can only take in more rows."""
        names = [sql_column(key) if isinstance(key, str) else None for key in keys]
        if is_retyped or not all(name and name in held for name in names):
            return ALL
        own = (quote(held[str(name)].name) for name in names)
        return all_of(
            *(f"{key} is null or {key} in (select {key} from {batch} where {key} is not null)" for key in own)
        )

    strategy, partitions = config.incremental_strategy or "default", config.get("partition_by")
    partitions = partitions if isinstance(partitions, list) else [partitions] if partitions else []
    found = [sharing(job.node.unique_key)] if job.node.unique_key else []
    if strategy == "microbatch" and known.dialect:
        found += [
            _near_batch(warehouse, model),
            *([sharing(partitions)] if partitions and known.overwrites_partitions else []),
        ]
    elif strategy == "insert_overwrite" and partitions and known.overwrites_partitions:
        found += [sharing(partitions)]
    elif not (strategy in _BY_KEY or (strategy == "default" and known.dialect)):
        # Whatever else it may remove, that cannot make one of these tests fail.
        are_settled = job.known_checks(job.fingerprints(held)).issuperset(job.tests) and not job.rules
        if not (job.write.copies_batch and are_settled and all(map(needs_only_written_rows, job.tests))):
            return ALL
        found += [sharing([test.column]) for test in job.tests if test.kind == "unique"]
    return ALL if ALL in found else " or ".join(f"({each})" for each in found) or NONE


def _near_batch(warehouse: ForTests, model: Any) -> str:
    """A day more on each side, since adapters differ in the zone in which they read a batch's bounds."""
    batch, moment = model.batch, model.config.event_time
    first, last = batch.event_time_start.date() - timedelta(1), batch.event_time_end.date() + timedelta(2)
    return warehouse.raw_sql(f"{moment} is not null and {moment} >= '{first}' and {moment} < '{last}'")
