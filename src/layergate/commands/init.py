"""`layergate init`."""

from collections.abc import Sequence
from dataclasses import dataclass

from layergate.dbt.invoke import parse_project
from layergate.errors import UserError
from layergate.project.config import load_config
from layergate.project.place import DBT_PROJECT_FILE, Place
from layergate.scaffold.changes import Changes
from layergate.scaffold.projects import adopt, create_empty, create_example


@dataclass(frozen=True)
class InitReport:
    changes: Changes
    views: Sequence[str] = ()
    unreadable: str | None = None
    """Why dbt could not parse an adopted project. Adoption does not depend on it."""


def initialise(place: Place, *, example: bool) -> InitReport:
    assert place.project_dir
    changes = Changes(place.project_dir.resolve())
    if example or not (changes.root / DBT_PROJECT_FILE).exists():
        (create_example if example else create_empty)(changes)
        return InitReport(changes)
    adopt(changes)
    try:
        project = parse_project(place, load_config(changes.root)).project
    except UserError as error:
        return InitReport(changes, unreadable=str(error))
    return InitReport(changes, sorted(node.name for node in project.nodes.values() if node.materialized == "view"))
