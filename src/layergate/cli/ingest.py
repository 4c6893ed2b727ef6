from typing import Annotated

import typer

from layergate.cli.options import ProfilesDir, ProjectDir, Target
from layergate.errors import UserError
from layergate.project.place import Place
from layergate.text import count, shown, some


def ingest(
    sources: Annotated[list[str] | None, typer.Argument(help="Such as `shop` or `shop.orders`. Default: all.")] = None,
    full: Annotated[
        bool,
        typer.Option(
            "--full", help="Load whole tables. Go on with a topic that has expired, new or unreadable messages."
        ),
    ] = False,
    take_over: Annotated[bool, typer.Option("--take-over", help="Ingest into another target's bucket.")] = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Land new rows from databases and Kafka, as the files that the buffer layer reads.

    Example: `layergate ingest shop.orders && dbt build`
    """
    from layergate.commands.ingest import ingest_sources

    has_failed = False
    place = Place(project_dir, profiles_dir, target)
    for source, result, notes in ingest_sources(place, sources or [], full=full, take_over=take_over):
        if isinstance(result, UserError):
            has_failed = True
            typer.echo(f"{source.name}: FAILED. {shown(result, 600)}", err=True)
        else:
            deletes = f" and {count(result.deletes, 'delete')}" if result.deletes else ""
            brought = f"{count(result.rows, 'row')}{deletes} in {some(result.files)}" if result.files else "nothing new"
            typer.echo(f"{source.name}: {brought}")
            notes = [*result.notes, *notes]
        for note in notes:
            typer.echo(f"  {shown(note, 600)}", err=isinstance(result, UserError))
    raise typer.Exit(int(has_failed))
