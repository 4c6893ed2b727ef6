"""`layergate review`."""

from dataclasses import dataclass, replace
from pathlib import Path

from layergate.dbt.invoke import parse_project
from layergate.lineage.models import Lineage
from layergate.project.config import load_config
from layergate.project.place import Place
from layergate.review.reviewer import Review, not_in_baseline, review, write_baseline
from layergate.rules.suites.loading import load_suites

_ORDER = ["error", "warning", "info"]


@dataclass(frozen=True)
class Reviewed:
    review: Review
    """The review, with only the findings that are not in the baseline."""
    known: int
    baseline: Path
    fails: bool
    folder: str
    """The project's place in its repository."""


def review_project(place: Place, *, accept: bool) -> Reviewed:
    """`accept` makes today's findings the baseline."""
    root, config = place.root, load_config(place.root)
    parsed = parse_project(place, config)
    with parsed.compiling() as sql_of:
        found = review(Lineage(parsed.project, sql_of, load_suites(parsed.project)))
    baseline = root / config.review.baseline
    if accept:
        write_baseline(found.findings, baseline)
    new = not_in_baseline(found.findings, baseline)
    fails = any(_ORDER.index(finding.severity) <= _ORDER.index(config.review.fail_on) for finding in new)
    repository = next((folder for folder in [root, *root.parents] if (folder / ".git").exists()), root)
    return Reviewed(
        replace(found, findings=new),
        len(found.findings) - len(new),
        baseline,
        fails,
        root.relative_to(repository).as_posix(),
    )
