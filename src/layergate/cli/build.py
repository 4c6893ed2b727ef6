from __future__ import annotations

from datetime import date
from typing import TYPE_CHECKING, Annotated

import typer

from layergate.cli.options import ProfilesDir, ProjectDir, Target, parse_day
from layergate.errors import UserError
from layergate.partitions.window import Window
from layergate.project.place import Place
from layergate.text import count, day_list, shown, some

if TYPE_CHECKING:
    from layergate.commands.build import Forecast
    from layergate.partitions.outlook import Outlook


def build(
    context: typer.Context,
    day: Annotated[
        date | None, typer.Option("--date", parser=parse_day, metavar="DAY", help="Rebuild this day.")
    ] = None,
    first: Annotated[
        date | None, typer.Option("--from", parser=parse_day, metavar="DAY", help="Rebuild from this day on.")
    ] = None,
    last: Annotated[
        date | None, typer.Option("--to", parser=parse_day, metavar="DAY", help="Up to and including this day.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the days that would be written.")] = False,
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Go on without the rows that were lost and cannot be built again.")
    ] = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Run `dbt build` for chosen business days, replacing each exactly. Other flags go to dbt.

    Example: `layergate build --from 2013-02-01 --to 2013-02-07 -s +app_flights_daily_report`
    """
    if (day and (first or last)) or (last and not first):
        raise UserError("Give either --date, or --from with an optional --to.")
    if first and last and first > last:
        raise UserError(f"--from {first} is after --to {last}.")
    window = Window(day, day) if day else Window(first, last) if first else None
    place = Place(project_dir, profiles_dir, target)
    from layergate.commands.build import forecast_build, run_build

    if dry_run:
        raise typer.Exit(_print_forecast(forecast_build(place, window, context.args, accept_loss=accept_loss)))
    if window:
        span = f"{count((window.last - window.first).days + 1, 'day')}" if window.last else "every day"
        typer.echo(f"Building {span} from {window.first}")
    raise typer.Exit(run_build(place, window, context.args, accept_loss=accept_loss))


def _print_forecast(found: Forecast) -> int:
    """Returns the exit status: 1 if a model would be refused."""
    refused, has_work = False, False
    width = max((len(node.name) for node, _ in found.outlooks), default=0)
    for node, outlook in found.outlooks:
        if isinstance(outlook, UserError):
            refused, lines = True, [f"refused: {outlook}"]
        else:
            lines = _work(outlook)
            has_work |= bool(lines)
            lines += [f"blocked: {problem.where}: {problem.text}" for problem in outlook.problems] + outlook.notes
            refused |= bool(outlook.problems)
        for position, line in enumerate(lines):
            typer.echo(f"{'' if position else node.name:<{width}}  {shown(line, 600)}")
    if not refused and not has_work:
        typer.echo("Every day is current.")
    for product in found.products:
        typer.echo(f"Reaches {product.name} ({product.level}{f', owner {product.owner}' if product.owner else ''})")
    return int(refused)


def _work(outlook: Outlook) -> list[str]:
    lines = []
    for reason, days in sorted(outlook.plan.by_reason().items(), key=lambda item: item[0].cause != "new"):
        listed = day_list(days, 8)
        lines.append(
            count(len(days), "day") + (f" new: {listed}" if reason.cause == "new" else f" redone: {listed} ({reason})")
        )
    lines += ["any other day that its SQL returns"] if outlook.plan.discovery_window else []
    lines += [f"the days of the rows that change in {name}, once that is built" for name in outlook.awaited]
    lines += [f"closed, so left as they are: {day_list(outlook.plan.withheld, 8)}"] if outlook.plan.withheld else []
    rules = [rule.id for rule in outlook.rules.to_audit]
    return lines + ([f"its published days are audited again, by {some(rules)}"] if rules else [])
