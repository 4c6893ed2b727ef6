"""`layergate init`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from layergate.dbt.invoke import parse_project, parse_unconfigured
from layergate.errors import UserError
from layergate.gate.account import Account, declared_checks
from layergate.project.config import CONFIG_FILE, load_config
from layergate.project.place import DBT_PROJECT_FILE, Place
from layergate.rules.suites.loading import load_suites
from layergate.scaffold.changes import Changes
from layergate.scaffold.differences import Difference, differences, of_custom_materializations, of_refusal
from layergate.scaffold.existing_project import Fit, fit
from layergate.scaffold.projects import adopt, create_empty, create_example

if TYPE_CHECKING:
    from layergate.dbt.parsed import Parsed


@dataclass(frozen=True)
class InitReport:
    changes: Changes
    fit: Fit = field(default_factory=Fit)
    account: Account = field(default_factory=lambda: Account([]))
    tests: int = 0
    """The number of data tests that dbt finds."""
    differences: Sequence[Difference] = ()
    limits: str = ""
    """What layergate cannot do with this target's adapter."""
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
        parsed = parse_project(place, load_config(changes.root))
        project, suites = parsed.project, load_suites(parsed.project)
    except UserError as error:
        return InitReport(changes, fitted, unreadable=str(error))
    return InitReport(
        changes,
        fitted,
        Account(declared_checks(project, suites)),
        len(project.tests),
        [*_of_engine(parsed, suites), *differences(project, suites, in_transactions=parsed.engine.has_transactions)],
        parsed.engine.limits,
        sorted(node.name for node in project.nodes.values() if is_new and node.lifecycle_days),
    )


def _fitted(place: Place) -> Fit:
    try:
        return fit(*parse_unconfigured(place))
    except UserError:  # which the parse after the adoption reports
        return Fit(has_models=True)


def _of_engine(parsed: "Parsed", gated: Iterable[str]) -> Iterator[Difference]:
    from layergate.dbt.overrides import with_custom_materialization  # a new project needs no dbt

    nodes, refused = [node for i in gated if (node := parsed.project.nodes[i]).kind != "source"], defaultdict(list)
    for node in nodes:
        for reason in parsed.engine.refusals(parsed.manifest, parsed.manifest.nodes[node.id]):
            refused[reason].append(node)
    yield from (of_refusal(reason, alike) for reason, alike in refused.items())
    accepted = [node for node in nodes if not any(node in alike for alike in refused.values())]
    if custom := with_custom_materialization(parsed.manifest, parsed.runtime_config, accepted):
        yield of_custom_materializations(custom)
