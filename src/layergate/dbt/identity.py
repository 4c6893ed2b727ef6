"""Records, before a build's first model, which warehouse it runs on."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from layergate.dbt.connection import warehouse_of
from layergate.ledger.ledger import Ledger
from layergate.project.graph import Project
from layergate.release.identity import IDENTITY, identify
from layergate.text import digest


def identify_warehouse(adapter: Any, project: Project, ledger: Ledger, run_id: int) -> None:
    """Only releases need the warehouse's identity, so a project without releases gets no table for it."""
    if not any(product.release_to for product in project.products) or not (run := ledger.origins.find(id=run_id)):
        return
    credentials = adapter.config.credentials
    if ":" in (path := getattr(credentials, "path", ":")):  # a digest, as such a path can hold a token
        address = [getattr(credentials, name, None) for name in ("host", "port", "database", "schema")]
        location = digest(path.partition("?")[0], address)
    else:
        location = ledger.origins.location_of(Path(path).expanduser())
    key = digest(project.name, ledger.target, credentials.schema)
    with adapter.connection_named("layergate"):
        warehouse = warehouse_of(adapter)
        relation = warehouse.own_table(credentials.database, IDENTITY)
        identify(warehouse, relation, key, ledger.origins, replace(run, location=location))
