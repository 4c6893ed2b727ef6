from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from layergate.cli.options import ProfilesDir, ProjectDir, Target
from layergate.project.place import Place
from layergate.text import count, some

if TYPE_CHECKING:
    from layergate.commands.init import InitReport


def init(
    directory: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Default: the current folder.")] = None,
    example: Annotated[bool, typer.Option("--example", help="Write the flights and weather example.")] = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Adopt the dbt project in DIR, or create one. It is safe to repeat, and renews the macros after an upgrade.

    Example: `layergate init my_warehouse --example`
    """
    from layergate.commands.init import initialise

    folder = directory or project_dir or Path()
    report = initialise(Place(folder, profiles_dir, target), example=example)
    changes = report.changes
    if changes.written:
        tops = list(dict.fromkeys(path.split("/")[0] + ("/" if "/" in path else "") for path in changes.written))
        typer.echo(f"Wrote {count(len(changes.written), 'file')} in {folder}: {', '.join(tops)}")
    for line in changes.edits or ([] if changes.written else ["Nothing to do: layergate is already set up here."]):
        typer.echo(line)
    if changes.kept:
        typer.echo(f"Left as they are, though they differ from this version's: {some(changes.kept)}")
    for line in _findings(report):
        typer.echo(line)
    typer.echo(f"Next: {'' if folder.resolve() == Path.cwd() else f'cd {folder} && '}dbt build")


def _findings(report: "InitReport") -> Iterator[str]:
    if report.unreadable:
        yield f"Could not say what will differ from plain dbt. {report.unreadable}"
    if report.fit.layers:
        yield f"Layers, from the folders: {', '.join(report.fit.layers)}"
    for key, other in report.fit.meta_keys.items():
        yield f"`meta.{key}` already means something else here, so layergate reads `meta.{other}` in its place."
    if report.expiring:
        yield (
            f"`meta.lifecycle` of {some(report.expiring)} is a number of days, after which `layergate expire` deletes "
            "rows. If it means something else, put `meta_keys: {lifecycle: layergate_lifecycle}` in layergate.yml."
        )
    if report.limits:
        yield report.limits
    if report.account.checks or report.differences:
        yield from _differences(report)


def _differences(report: "InitReport") -> Iterator[str]:
    from layergate.scaffold.differences import as_lines

    if report.tests:
        yield f"Found {count(report.tests, 'data test')}."
    yield from report.account.lines()
    yield "What will differ from plain dbt:"
    yield from as_lines(report.differences)
    yield "- The project: a build waits for another that has its models, and records its results in the ledger."
    yield "  If the ledger is the file in `.layergate/`, keep that folder between builds."
    yield "To exempt a whole package, put this in dbt_project.yml: `models: {PACKAGE: {+meta: {gate: false}}}`"
