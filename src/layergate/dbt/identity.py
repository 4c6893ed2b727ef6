"""Records, before a build's first model, which warehouse it runs on, and says if that and the ledger do not match."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from layergate.dbt.connection import warehouse_of
from layergate.dbt.output import warn
from layergate.ledger.database import SHARING
from layergate.ledger.ledger import Ledger
from layergate.project.copies import is_temporary
from layergate.project.graph import Project
from layergate.release.identity import IDENTITY, identify
from layergate.text import digest
from layergate.warehouse.base import QueryError

NEW_LEDGER = (
    "The ledger lacks the last build of this warehouse, so waivers, incidents and earlier releases may be unknown. "
    "If it was deleted or moved, restore it."
)
_NEW_WAREHOUSE = (
    "The warehouse is new, though the ledger has builds of this target. If it was deleted or moved, restore it: this "
    "build starts from scratch, and cannot bring back days whose files are gone."
)


def identify_warehouse(adapter: Any, project: Project, ledger: Ledger, run_id: int, *, was_built: bool) -> None:
    """`was_built` says that the warehouse holds the state of loaded models."""
    has_releases = any(product.release_to for product in project.products)
    if ledger.database.file and is_temporary(ledger.database.file):
        warn(f"This is a temporary copy of the project, so this build's record will be lost. {SHARING}")
    if not (run := ledger.origins.find(id=run_id)):
        return
    has_record, last = ledger.origins.has_warehouse(), None
    if has_releases or (project.runs_rules and not ledger.is_in_warehouse):
        credentials = adapter.config.credentials
        key, run = (
            digest(project.name, ledger.target, credentials.schema),
            replace(run, location=location_of(credentials, ledger)),
        )
        with adapter.connection_named("layergate"):
            relation = (warehouse := warehouse_of(adapter)).own_table(credentials.database, IDENTITY)
            try:
                last = identify(warehouse, relation, key, ledger.origins, run, keeps_up=has_releases)
            except QueryError:  # a role that may not create our schema, where only the warnings need it
                if has_releases:
                    raise
                return
    if (last and not ledger.origins.find(invocation_id=last)) or (was_built and not last and run.id == 1):
        warn(f"{NEW_LEDGER} {SHARING}" if ledger.database.file else NEW_LEDGER)
    elif has_record and not last and not ledger.is_in_warehouse:
        warn(_NEW_WAREHOUSE)


def location_of(credentials: Any, ledger: Ledger) -> str:
    if ":" not in (path := getattr(credentials, "path", ":")):
        return ledger.origins.location_of(Path(path).expanduser())
    address = [getattr(credentials, name, None) for name in ("host", "port", "database", "schema")]
    location = digest(path.partition("?")[0], address)  # a digest, as such a path can hold a token
    server = ledger.database.server
    return f"{location} {server.instance()}" if server and ledger.is_in_warehouse else location
