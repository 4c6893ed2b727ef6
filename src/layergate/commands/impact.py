"""`layergate impact`."""

from pathlib import Path

from layergate.dbt.invoke import parse_project, selected_ids, state_folder
from layergate.lineage.models import Lineage
from layergate.project.config import load_config
from layergate.project.graph import Project
from layergate.project.names import ids_named
from layergate.project.place import Place
from layergate.review.impact import Impact, of_column, of_models


def impact_of(place: Place, subject: str) -> tuple[Project, Impact]:
    """`subject` is a model or `<source>.<table>`, with an optional `.<column>`."""
    parsed = parse_project(place, load_config(place.root))
    project = parsed.project
    if ids_named(subject, project.names):
        return project, of_models(project, project.all_named(subject))
    before_a_dot = [subject[:end] for end, char in enumerate(subject) if char == "."]
    known = (name for name in reversed(before_a_dot) if ids_named(name, project.names))
    name = next(known, subject.rpartition(".")[0] or subject)
    node = project.named(name)
    with parsed.compiling() as sql_of:
        return project, of_column(Lineage(project, sql_of), node, subject.removeprefix(f"{name}."))


def impact_since(place: Place, state: Path) -> tuple[Project, Impact]:
    folder = state_folder(state)
    parsed = parse_project(place, load_config(place.root))
    changed = selected_ids(place, ["--select", "state:modified", "--state", str(folder)], parsed)
    return parsed.project, of_models(
        parsed.project, [node for node in parsed.project.nodes.values() if node.id in changed]
    )
