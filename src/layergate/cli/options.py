"""Options and output that every command shares."""

import json
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from layergate.errors import UserError

_DBT = "As in dbt"
ProjectDir = Annotated[Path | None, typer.Option(help="The dbt project's folder.", rich_help_panel=_DBT)]
ProfilesDir = Annotated[Path | None, typer.Option(help="The folder of profiles.yml.", rich_help_panel=_DBT)]
Target = Annotated[str | None, typer.Option("--target", "-t", help="The profile's target.", rich_help_panel=_DBT)]
Json = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]
Reason = Annotated[str, typer.Option(help="Why. It stays on record.")]
SELECT = typer.Option("--select", "-s", metavar="SELECTION", help="The models, as in dbt. `--exclude` works too.")
Select = Annotated[list[str], SELECT]


def selection(selected: Sequence[str], rest: Sequence[str]) -> list[str]:
    """dbt's flags for `-s a b --exclude c`, of which only `a` reaches our option."""
    for flag in (each for each in rest if each.startswith("-") and each.partition("=")[0] != "--exclude"):
        raise UserError(f"There is no option {flag}. See --help.")
    return ["--select", *selected, *rest]


def console() -> Console:
    """Markup is off, so names and values are printed as they are. A pipe gets whole lines."""
    terminal = Console(markup=False, highlight=False, emoji=False)
    if not terminal.is_terminal:
        terminal.width = 200
    return terminal


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2, default=str))


def parse_day(text: str) -> date:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        day = date.min
    if not 1900 <= day.year < 2100:
        raise typer.BadParameter(f"{text} is not a day such as 2024-06-01, between 1900 and 2099.")
    return day
