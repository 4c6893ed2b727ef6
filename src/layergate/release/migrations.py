"""Supplies what the releases of earlier versions lack. Nothing here applies to a release that this version made."""

from contextlib import suppress
from dataclasses import replace

from layergate.errors import UserError
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Origin, Release
from layergate.project.graph import Project
from layergate.project.nodes import Product
from layergate.release.contents import newest_day, write_contents
from layergate.release.destination import Destination, release_file
from layergate.release.history import own_versions
from layergate.release.products import tables_of
from layergate.release.store import ReleaseStore
from layergate.warehouse.sql import quote


def owner_of_unstamped(
    ledger: Ledger, store: ReleaseStore, last: Release | None, place: Destination, names: list[str]
) -> Origin | None:
    """0.2.0 left no stamp. Its tables belong to a ledger that released there, if they match its `last` release.

    The release that replaces them stamps them, so this is asked once for each destination.
    """
    if not last:
        return None
    if store.has(last.version):
        with release_file(store.kept(last.version)) as release:
            if not place.holds(release, names):
                return None
    elif store.versions() - own_versions(ledger, store, last.product):
        return None  # another project has released through this folder since, and deleted our copy
    return ledger.origins.find(id=last.run_id)


def add_contents(project: Project, ledger: Ledger, product: Product, release: Release) -> None:
    """Adds `_layergate_release` to a kept release of 0.3.0 or earlier. Only a table with its own days gets a date."""
    file, zone = ReleaseStore(project, product).kept(release.version), project.config.timezone
    partitions = {name: node.partition for name, node in tables_of(project, product).items()}
    with release_file(file) as old:
        if old.data_dates() is not None:
            return
        dates = {name: newest_day(old.database, quote(name), partitions.get(name), zone) for name in old.tables}
    run = ledger.origins.find(id=release.run_id)
    assert run, "a release has a run"
    write_contents(file, product.name, dates, release.released_at, run.invocation_id)


def with_data_date(store: ReleaseStore, kept: Release) -> Release:
    """Up to 0.6.0, only the release's file had its date."""
    if kept.checks is None:
        with suppress(UserError), release_file(store.kept(kept.version)) as file:
            return replace(kept, data_date=min(filter(None, (file.data_dates() or {}).values()), default=None))
    return kept
