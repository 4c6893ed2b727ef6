"""What must hold before a node is built at all."""

from typing import Any

from layergate.dbt.connection import warehouse_of
from layergate.dbt.session import Session


def preflight(session: Session, adapter: Any, model: Any) -> None:
    node = session.project.nodes[model.unique_id]
    with adapter.connection_named(node.id, model):
        if node.materialized == "incremental" and not node.loads and session.request(model).full_refresh:
            from layergate.partitions.expiry import refuse_lossy_refresh  # imports sqlglot

            refuse_lossy_refresh(warehouse_of(adapter), session.project, node)
        for source in session.project.inputs(node):
            if source.kind == "source" and source.id in session.suites and not source.files:
                from layergate.dbt.sources import check_source  # imports GX

                relation = adapter.Relation.create_from(session.dbt_config, session.manifest.sources[source.id])
                check_source(session, warehouse_of(adapter), source, str(relation), node)
