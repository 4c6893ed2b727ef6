from typing import Annotated

import typer

from layergate.cli.options import ProfilesDir, ProjectDir, Target
from layergate.project.place import Place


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
    for done in ingest_sources(place, sources or [], full=full, take_over=take_over):
        has_failed |= done.has_failed
        typer.echo(done.text(), err=done.has_failed)
    raise typer.Exit(int(has_failed))
