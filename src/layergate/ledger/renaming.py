"""Hands what the ledger holds of a node over to its new name."""

from collections.abc import Mapping

import sqlalchemy as sa

from layergate.ledger.ledger import Ledger
from layergate.ledger.tables import (
    checks,
    coverage,
    declared_checks,
    feeds,
    incidents,
    metric_history,
    model_results,
    runs,
    schemas,
    waivers,
)


def published_names(ledger: Ledger) -> set[str]:
    """The names of the nodes that this target has ever published."""
    return {node_id.split(".", 2)[2].replace(".", "_") for node_id in ledger.business_days("published")}


def rename_node(ledger: Ledger, old: str, new: str, rule_ids: Mapping[str, str]) -> None:
    """`old` and `new` are node ids. `rule_ids` gives the new id of each check that is named after its model.

    Where the new name has a record of its own that only one can have, that record stays.
    """
    if old == new or ledger.database.is_absent():
        return
    target = ledger.target
    with ledger.database.transaction(write=True) as db:
        for was, now in rule_ids.items():
            db.execute(waivers.update().filter_by(target=target, node_id=old, rule_id=was).values(rule_id=now))
        for table in (metric_history, checks, coverage, feeds):
            other = table.alias()
            same = (other.c[column.name] == column for column in table.primary_key if column.name != "node_id")
            is_taken = sa.exists().where(other.c.node_id == new, *same)
            db.execute(table.delete().filter_by(target=target, node_id=old).where(is_taken))
        for table in (metric_history, checks, coverage, feeds, waivers, schemas, declared_checks):
            db.execute(table.update().filter_by(target=target, node_id=old).values(node_id=new))
        of_target = model_results.c.run_id.in_(sa.select(runs.c.id).filter_by(target=target))
        db.execute(model_results.update().filter_by(node_id=old).where(of_target).values(node_id=new))
        about = incidents.c.key.endswith(f":{old}", autoescape=True)
        db.execute(
            incidents.update()
            .filter_by(target=target)
            .where(about)
            .values(key=sa.func.replace(incidents.c.key, old, new))
        )
