"""`layergate expire`: the only command that deletes."""

from collections.abc import Iterator

from layergate.days.expiry import Expirer, Expiry
from layergate.days.plan import Request
from layergate.days.planning import forecast
from layergate.dbt.connection import opened_warehouse
from layergate.dbt.invoke import parse_with_audit_tables
from layergate.ledger.ledger import Ledger
from layergate.project.config import load_config
from layergate.project.place import Place


def expire_all(place: Place, *, dry_run: bool) -> Iterator[Expiry]:
    config = load_config(place.root)
    project, audit_table = parse_with_audit_tables(place, config)
    with Ledger(place.root, config, place.target_name()) as ledger, ledger.lock.held(), opened_warehouse() as warehouse:
        readers = {
            node.id for node in project.nodes.values() if node.loads and not any(p.files for p in project.inputs(node))
        }
        owed = forecast(warehouse, project, readers, Request(config.yesterday()))
        days = (ledger.business_days(status) for status in ("published", "blocked"))
        expirer = Expirer(warehouse, project, audit_table, owed, *days)
        for expiry in [expirer.plan(node) for node in project.nodes.values() if node.lifecycle_days]:
            if not dry_run:
                expirer.apply(expiry)
            yield expiry
