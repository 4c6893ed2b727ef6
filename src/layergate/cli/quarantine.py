from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from layergate.cli.options import Json, ProfilesDir, ProjectDir, Target, console, print_json
from layergate.project.place import Place
from layergate.text import count, shown

if TYPE_CHECKING:
    from layergate.commands.quarantine import ModelQuarantine
    from layergate.project.config import Config

LINES_PER_MODEL = 10


def quarantine(
    model: Annotated[str | None, typer.Argument(help="Show only this model, with all its days.")] = None,
    json: Json = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Count the rows in quarantine by model, day and rule, and give the query that finds them.

    Example: `layergate quarantine ods_weather_hourly`
    """
    from layergate.commands.quarantine import list_quarantines

    config, found = list_quarantines(Place(project_dir, profiles_dir, target), model)
    if json:
        print_json({"models": list(map(_as_json, found))})
    elif not found:
        typer.echo(f"{model} has no rows in quarantine." if model else "No rows are in quarantine.")
    else:
        for one in found:
            _print_model(config, one, None if model else LINES_PER_MODEL)


def _print_model(config: Config, found: ModelQuarantine, limit: int | None) -> None:
    held = found.held
    assert held.since
    typer.echo(f"{found.model}: {count(held.rows, 'row')}, the oldest since {config.local(held.since)}")
    table, newest_first = Table("Day", "Rows", "Rule", box=None), list(held.by_day_and_rule.items())[::-1]
    table.columns[-1].overflow = "fold"
    for (day, rule), rows in newest_first[:limit]:
        table.add_row(str(day), f"{rows:,}", shown(rule, 200))
    console().print(table)
    if table.row_count < len(newest_first):
        typer.echo(f" For the earlier days: layergate quarantine {found.model}")
    typer.echo(f" {found.query};\n")


def _as_json(found: ModelQuarantine) -> dict[str, Any]:
    held = found.held
    counts = [{"day": day, "rule": rule, "rows": rows} for (day, rule), rows in held.by_day_and_rule.items()]
    return {"name": found.model, "rows": held.rows, "since": held.since, "counts": counts, "query": found.query}
