from datetime import date
from typing import Annotated

import typer

from layergate.cli.options import ProfilesDir, ProjectDir, Reason, Select, Target, parse_day, selection
from layergate.project.place import Place


def close(
    context: typer.Context,
    select: Select,
    through: Annotated[date, typer.Option(parser=parse_day, metavar="DAY", help="The last day to close.")],
    reason: Reason,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Keep the selected models' days as they are, up to this one. Later changes to them wait until you reopen them.

    Example: `layergate close -s dws_flights_carrier_daily --through 2013-01-31 --reason "January is reported"`
    """
    from layergate.commands.close import close_days

    for line in close_days(Place(project_dir, profiles_dir, target), selection(select, context.args), through, reason):
        typer.echo(line)


def reopen(
    context: typer.Context,
    select: Select,
    first: Annotated[date, typer.Option("--from", parser=parse_day, metavar="DAY", help="The first day to reopen.")],
    reason: Reason,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Let the next build change the selected models' closed days, from this one on.

    Example: `layergate reopen -s dws_flights_carrier_daily --from 2013-01-01 --reason "Late flights"`
    """
    from layergate.commands.close import reopen_days

    for line in reopen_days(Place(project_dir, profiles_dir, target), selection(select, context.args), first, reason):
        typer.echo(line)
