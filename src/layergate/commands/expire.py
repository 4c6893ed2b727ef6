"""`layergate expire`."""

from collections.abc import Iterator

from layergate.dbt.invoke import parse_project
from layergate.dbt.levels import lacks
from layergate.errors import UserError
from layergate.gate.journal import waivers_by_node
from layergate.ledger.ledger import Ledger
from layergate.ledger.pruning import prune
from layergate.ledger.records import now
from layergate.partitions.expiry import Expirer, Expiry
from layergate.partitions.forecast import forecast
from layergate.partitions.planner import Request
from layergate.partitions.state import PARTITIONS
from layergate.project.config import load_config
from layergate.project.place import Place
from layergate.text import count


def expire_all(place: Place, *, dry_run: bool) -> Iterator[Expiry]:
    config = load_config(place.root)
    parsed = parse_project(place, config)
    project = parsed.project
    if not project.loads_models:
        if any(node.lifecycle_days for node in project.nodes.values()):
            raise UserError(f"{lacks('expire rows')} Remove each `meta.lifecycle`.")
        return
    with (
        Ledger.of(place, config) as ledger,
        ledger.locks.writing(),
        parsed.engine.opened_to_write() as warehouse,
    ):
        warehouse.finish_writes(lambda relation: True)
        planner = parsed.planner(warehouse, waivers_by_node(ledger))
        expiring = [node for node in project.nodes.values() if node.lifecycle_days]
        readers = {node.id for node in project.downstream(expiring) if node.loads}
        outlooks = forecast(planner, parsed.template, readers, Request(config.yesterday()))
        days = (ledger.business_days(status) for status in ("published", "blocked"))
        expirer = Expirer(warehouse, project, parsed.audit_table, planner.rules, outlooks, *days)
        for expiry in [expirer.plan(node) for node in expiring]:
            if not dry_run:
                expirer.apply(expiry)
            if values := ledger.history.expire(expiry.node.id, expiry.history_before, dry_run=dry_run):
                expiry.dropped.append(f"{count(values, 'value')} of metric history before {expiry.history_before}")
            yield expiry
        for database in () if dry_run else {node.relation.database for node in project.nodes.values() if node.loads}:
            if warehouse.exists(state := warehouse.own_table(database, PARTITIONS)):
                warehouse.free_storage(state)


def prune_ledger(place: Place, *, dry_run: bool) -> str | None:
    """Drops the results of old runs, and returns a description of them, or None if there are none."""
    config = load_config(place.root)
    before = now() - config.keep_results
    with Ledger.of(place, config) as ledger, ledger.locks.writing():
        results = prune(ledger.database, ledger.target, before, dry_run=dry_run)
    return f"{count(results, 'result')} of runs before {before.date()}" if results else None
