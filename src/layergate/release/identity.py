"""Tells which warehouse a build runs on, so that the ledger's results are taken only for the one that they describe."""

from dataclasses import replace
from uuid import uuid4

from layergate.ledger.origins import Origins
from layergate.ledger.records import Origin
from layergate.project.nodes import Relation
from layergate.warehouse.base import ForRules
from layergate.warehouse.sql import literal, table

IDENTITY = "identity_v1"


def identify(
    warehouse: ForRules, relation: Relation, key: str, origins: Origins, run: Origin, *, keeps_up: bool
) -> str | None:
    """The warehouse holds an id and its last run. It keeps the id only if the ledger has seen nothing else of it since.

    So a moved warehouse keeps its id, and a new one, a copy or a restored backup gets another. `key` tells apart the
    projects and targets that share a database. Only releases need one that `keeps_up` with every run.
    Returns the invocation id that the warehouse held.
    """
    if not warehouse.exists(relation):
        warehouse.create_schema(relation)
        warehouse.create_table(relation, "built_by varchar, warehouse varchar, run varchar")
    own = f"built_by = {literal(key)}"
    [(name, last)] = warehouse.rows(f"select warehouse, run from {table(relation)} where {own}")[:1] or [(None, None)]
    its_last = last and origins.find(invocation_id=last)
    if keeps_up or not its_last:
        name = name if its_last and _continues(origins, run, name, its_last) else uuid4().hex
        row = f"(select {literal(key)} as built_by, {literal(name)} as warehouse, {literal(run.invocation_id)} as run)"
        # The warehouse comes first: if the build is killed in between, it names a run that the ledger has.
        with warehouse.scratch(), warehouse.transaction():
            warehouse.replace_rows(table(relation), own, row)
    origins.record(replace(run, warehouse=name))
    return last


def _continues(origins: Origins, run: Origin, name: str, its_last: Origin) -> bool:
    newest = origins.find(warehouse=name)
    return not newest or (newest.id <= its_last.id and not origins.is_copy_of(name, run.location))
