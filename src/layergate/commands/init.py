"""`layergate init`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from layergate.dbt.invoke import parse_project, parse_unconfigured
from layergate.errors import UserError
from layergate.gate.account import Account, declared_checks
from layergate.project.config import CONFIG_FILE, load_config
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.project.place import DBT_PROJECT_FILE, Place
from layergate.rules.suites.loading import load_suites
from layergate.scaffold.changes import Changes
from layergate.scaffold.existing_project import Fit, fit
from layergate.scaffold.projects import adopt, create_empty, create_example


@dataclass(frozen=True)
class InitReport:
    changes: Changes
    fit: Fit = field(default_factory=Fit)
    account: Account = field(default_factory=lambda: Account([]))
    views: Sequence[str] = ()
    exposed_views: Sequence[str] = ()
    """The views that a product reads, or that no model reads."""
    expiring: Sequence[str] = ()
    """The models of a project that is new to layergate whose `meta.lifecycle` is a number of days."""
    unreadable: str | None = None
    """Why dbt could not parse an adopted project. Adoption does not depend on it."""


def initialise(place: Place, *, example: bool) -> InitReport:
    assert place.project_dir
    changes = Changes(place.project_dir.resolve())
    if example or not (changes.root / DBT_PROJECT_FILE).exists():
        (create_example if example else create_empty)(changes)
        return InitReport(changes)
    is_new = not (changes.root / CONFIG_FILE).exists()
    fitted = _fitted(place) if is_new else Fit()
    adopt(changes, fitted)
    try:
        project = parse_project(place, load_config(changes.root)).project
        account = Account(declared_checks(project, load_suites(project)))
    except UserError as error:
        return InitReport(changes, fitted, unreadable=str(error))
    views = [node for node in project.nodes.values() if node.materialized == "view" and node.package == project.name]
    expiring = sorted(node.name for node in project.nodes.values() if is_new and node.lifecycle_days)
    return InitReport(changes, fitted, account, sorted(view.name for view in views), _exposed(project, views), expiring)


def _fitted(place: Place) -> Fit:
    try:
        return fit(*parse_unconfigured(place))
    except UserError:  # which the parse after the adoption reports
        return Fit(has_models=True)


def _exposed(project: Project, views: Sequence[Node]) -> list[str]:
    shown = {node.id for product in project.products for node in project.inputs(product)}
    return sorted(node.name for node in views if node.id in shown or not project.children(node))
