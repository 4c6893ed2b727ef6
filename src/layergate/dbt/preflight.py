"""What must hold before a node is built at all."""

from typing import Any

from layergate.dbt.connection import warehouse_of
from layergate.dbt.session import Session
from layergate.dbt.sources import check_source


def preflight(session: Session, adapter: Any, model: Any) -> None:
    node = session.project.nodes[model.unique_id]
    with adapter.connection_named(node.id, model):
        is_plain = node.materialized == "incremental" and not node.loads and session.project.loads_models
        if is_plain and session.request(model).full_refresh:
            from layergate.partitions.expiry import refuse_lossy_refresh  # imports sqlglot

            refuse_lossy_refresh(warehouse_of(adapter), session.project, node)
        for source in session.project.inputs(node):
            if source.kind == "source" and session.run.gates(source.id) and not source.files:
                check_source(session, warehouse_of(adapter), source, source.in_sql, node)
