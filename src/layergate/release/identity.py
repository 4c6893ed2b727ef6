"""Tells which warehouse a build runs on, so that the ledger's results are taken only for the one that they describe."""

from dataclasses import replace
from uuid import uuid4

from layergate.ledger.origins import Origins
from layergate.ledger.records import Origin
from layergate.project.nodes import Relation
from layergate.warehouse.base import Warehouse
from layergate.warehouse.sql import literal, table

IDENTITY = "identity_v1"


def identify(warehouse: Warehouse, relation: Relation, key: str, origins: Origins, run: Origin) -> None:
    """The warehouse holds an id and its last run. It keeps the id only if the ledger has seen nothing else of it since.

    So a moved warehouse keeps its id, and a new one, a copy or a restored backup gets another.
    `key` tells apart the projects and targets that share a database.
    """
    if not warehouse.exists(relation):
        warehouse.create_schema(relation)
        warehouse.create_table(relation, "built_by varchar, warehouse varchar, run varchar")
    own = f"built_by = {literal(key)}"
    stored = warehouse.rows(f"select warehouse, run from {table(relation)} where {own}")
    name = stored[0][0] if stored and _continues(origins, run, *stored[0]) else uuid4().hex
    # The warehouse comes first: if the build is killed in between, it names a run that the ledger has.
    with warehouse.scratch(), warehouse.transaction():
        row = warehouse.register(built_by=[key], warehouse=[name], run=[run.invocation_id])
        warehouse.replace_rows(table(relation), own, row)
    origins.record(replace(run, warehouse=name))


def _continues(origins: Origins, run: Origin, name: str, invocation_id: str) -> bool:
    its_last, newest = origins.find(invocation_id=invocation_id), origins.find(warehouse=name)
    if not its_last or not newest:
        return bool(its_last)
    is_copy = newest.location != run.location and origins.has_file_at(newest.location)
    return newest.id <= its_last.id and not is_copy
