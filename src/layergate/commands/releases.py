"""`layergate releases`. It reads the ledger and the kept files, and never the warehouse's tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from layergate.dbt.invoke import parse_project
from layergate.errors import UserError
from layergate.gate.disclosure import disclosure, unique_columns
from layergate.ledger.ledger import Ledger
from layergate.project.config import Config, load_config
from layergate.project.pii import Withheld
from layergate.project.place import Place
from layergate.release.destination import release_file
from layergate.release.history import Version, number_of, versions
from layergate.release.migrations import with_data_date
from layergate.release.products import released_product, row_key, tables_of
from layergate.release.store import ReleaseStore
from layergate.review.diff import Diff, compare
from layergate.rules.rule import Suite
from layergate.rules.suites.loading import load_suites
from layergate.warehouse.sql import quote


@dataclass(frozen=True)
class Listed:
    version: Version
    run: str
    """dbt's invocation id."""
    is_kept: bool


def list_releases(place: Place, exposure: str) -> tuple[Config, list[Listed]]:
    """Newest first."""
    project = parse_project(place, load_config(place.root)).project
    store, listed = ReleaseStore(project, released_product(project, exposure)), []
    kept = store.versions()
    with Ledger.of(place, project.config) as ledger:
        for version in versions(ledger.releases.where(product=exposure)):
            run, first = ledger.origins.find(id=version.first.run_id), version.first
            version = replace(version, first=with_data_date(store, first) if first.version in kept else first)
            listed.append(Listed(version, run.invocation_id if run else "", first.version in kept))
    return project.config, listed


def diff_releases(place: Place, exposure: str, names: Sequence[str]) -> dict[str, Diff | None]:
    """By table. It is None for one that the second release lacks."""
    parsed = parse_project(place, load_config(place.root))
    project, suites = parsed.project, load_suites(parsed.project)
    store = ReleaseStore(project, product := released_product(project, exposure))
    first, second = (store.kept(_version(name, store.versions(), exposure)) for name in names)
    nodes = {node.relation.name: node for node in project.nodes.values()} | tables_of(project, product)
    with parsed.compiling(), Ledger.of(place, project.config) as ledger:
        last = ledger.latest()
        withheld = {
            name: parsed.privacy.withheld(node) | Withheld.of(last[node.id].pii if node.id in last else ())
            for name, node in tables_of(project, product).items()
        }
    with release_file(second) as new:
        earlier = new.beside(first)
        found: dict[str, Diff | None] = dict.fromkeys(sorted(earlier))
        for name in new.tables:
            node = nodes.get(name) or project.parents(product)[0]
            rules, tests = suites.get(node.id, Suite()).rules, project.gating.tests.get(node.id, ())
            key = [each.strip('"') for each in [*unique_columns(rules, tests), row_key(node).unique][0]]
            shown = disclosure(project, node, rules, withheld.get(name, Withheld(everything=True)))
            found[name] = compare(new.database, earlier.get(name), quote(name), key, shown, shown.withheld)
    return found


def _version(name: str, kept: set[str], exposure: str) -> str:
    for version in kept:
        if name.lstrip("#").lstrip("0") in (version.lstrip("0"), number_of(version)):
            return version
    raise UserError(f"No release {name} of {exposure} is kept. For their numbers, run `layergate releases {exposure}`.")
