"""A gated full refresh of a microbatch model.

dbt replaces the table with the first batch, so a block on the second would lose every later day. We build all the
batches under another name, and swap that table in only when they have all passed.
"""

import copy
from collections.abc import Callable
from typing import Any

from dbt.context.providers import generate_runtime_model_context

from layergate.dbt.engine import Engine, engine_of

REFRESH_SUFFIX = "__dbt_refresh"


def is_full_refresh(runner: Any, model: Any) -> bool:
    return runner._has_relation(model) and not runner._is_incremental(model)


def refresh_in_staging_table(runner: Any, model: Any, manifest: Any, build: Callable[[Any], Any]) -> Any:
    adapter, engine = runner.adapter, engine_of(runner.adapter)
    aside = copy.deepcopy(model)
    aside.alias = engine.suffixed(model.alias, REFRESH_SUFFIX)
    aside.previous_batch_results = None
    engine.set_aside(aside)
    staged = adapter.Relation.create_from(runner.config, aside, type="table")
    old = adapter.get_relation(model.database, model.schema, model.alias)
    _drop(engine, staged)

    result = build(aside)

    result.node = model
    with adapter.connection_named(model.unique_id, model):  # each batch has closed the connection
        if result.status == "success" and engine.warehouse().exists(engine.stored_as(staged)):
            engine.replace_table(generate_runtime_model_context(model, runner.config, manifest), staged)
            adapter.cache_dropped(old)
            adapter.cache_added(old.incorporate(type="table"))
        elif result.status != "success":  # nothing was published, so a retry must redo every batch
            batches = result.batch_results
            batches.failed, batches.successful = sorted(batches.failed + batches.successful), []
            result.status = type(result.status).Error
        _drop(engine, staged)
    return result


def _drop(engine: Engine, relation: Any) -> None:
    """dbt's own drop waits for a commit, on some adapters, that would never come."""
    engine.warehouse().drop(engine.stored_as(relation))
    engine.adapter.cache_dropped(relation)
