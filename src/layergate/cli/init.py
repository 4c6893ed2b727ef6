from pathlib import Path
from typing import Annotated

import typer

from layergate.cli.options import ProfilesDir, ProjectDir, Target
from layergate.project.place import Place
from layergate.text import count, some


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
    if report.unreadable:
        typer.echo(f"Could not list the project's views. {report.unreadable}")
    if report.views:
        typer.echo(
            f"{count(len(report.views), 'view')}: {some(report.views, 50)}\n"
            "A view stores no rows, so its rules are checked but cannot hold a row back. "
            "Make those that dashboards read tables."
        )
    typer.echo(f"Next: {'' if folder.resolve() == Path.cwd() else f'cd {folder} && '}dbt build")
