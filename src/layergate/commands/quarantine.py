"""`layergate quarantine`. It shows counts and a query, and never a row, which can hold personal data."""

from dataclasses import dataclass

from layergate.dbt.connection import opened_warehouse
from layergate.dbt.invoke import parse_project
from layergate.errors import UserError
from layergate.gate.quarantine import QUARANTINE
from layergate.ledger.ledger import Ledger
from layergate.project.config import Config, load_config
from layergate.project.place import Place
from layergate.rules.quarantined import Quarantined, read_quarantine
from layergate.warehouse.sql import table


@dataclass(frozen=True)
class ModelQuarantine:
    model: str
    held: Quarantined
    query: str
    """Of its rows, in the warehouse's dialect."""


def list_quarantines(place: Place, model: str | None) -> tuple[Config, list[ModelQuarantine]]:
    """Of the models that have rows in quarantine, though their rule may be gone."""
    config = load_config(place.root)
    parsed = parse_project(place, config)
    nodes = parsed.project.all_named(model) if model else parsed.project.by_layer(parsed.project.nodes.values())
    found = []
    with Ledger.of(place, config) as ledger, ledger.locks.reading():
        if parsed.engine.has_one_writer and ledger.locks.is_building():
            raise UserError("A build is running, and has the warehouse. Try again when it ends.")
        with opened_warehouse() as warehouse:
            for node in (node for node in nodes if node.kind == "model" and node.holds_rows):
                relation = parsed.audit_table(node, QUARANTINE)
                if (held := read_quarantine(warehouse, relation)).rows:
                    found.append(
                        ModelQuarantine(node.name, held, f"select * from {warehouse.transpile(table(relation))}")
                    )
    return config, found
