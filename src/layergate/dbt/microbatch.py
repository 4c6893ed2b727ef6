"""A gated full refresh of a microbatch model.

dbt replaces the table with the first batch, so a block on the second would lose every later day. We build all the
batches under another name, and swap that table in only when they have all passed.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dbt.context.providers import generate_runtime_model_context

from layergate.dbt.connection import warehouse_of
from layergate.engine.duck import DuckDB
from layergate.engine.sql import table
from layergate.project.nodes import Relation

REFRESH_SUFFIX = "__dbt_refresh"


def is_full_refresh(runner: Any, model: Any) -> bool:
    return runner._has_relation(model) and not runner._is_incremental(model)


def refresh_aside(runner: Any, model: Any, manifest: Any, build: Callable[[Any], Any]) -> Any:
    adapter = runner.adapter
    aside = copy.deepcopy(model)
    aside.alias += REFRESH_SUFFIX
    aside.previous_batch_results = None
    target = Relation(model.database, model.schema, model.alias)
    staging = replace(target, name=aside.alias)
    staged = adapter.Relation.create_from(runner.config, aside, type="table")
    old = adapter.get_relation(model.database, model.schema, model.alias)
    adapter.drop_relation(staged)

    result = build(aside)

    result.node = model
    with adapter.connection_named(model.unique_id, model):  # each batch has closed the connection
        warehouse = warehouse_of(adapter)
        if result.status == "success" and warehouse.exists(staging):
            if isinstance(warehouse, DuckDB):
                adapter.connections.begin()
                warehouse.run(f"drop {'view' if old.is_view else 'table'} {table(target)}")
                warehouse.move(staging, target)
                adapter.connections.commit()
            else:
                from layergate.dbt.stages.trino.building import replace_table

                replace_table(generate_runtime_model_context(model, runner.config, manifest), table(staging))
            adapter.cache_dropped(old)
            adapter.cache_added(old.incorporate(type="table"))
        elif result.status != "success":  # nothing was published, so a retry must redo every batch
            batches = result.batch_results
            batches.failed, batches.successful = sorted(batches.failed + batches.successful), []
            result.status = type(result.status).Error
        adapter.drop_relation(staged)
    return result
