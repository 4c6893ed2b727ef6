"""Options and output that every command shares."""

import json
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

_DBT = "As in dbt"
ProjectDir = Annotated[Path | None, typer.Option(help="The dbt project's folder.", rich_help_panel=_DBT)]
ProfilesDir = Annotated[Path | None, typer.Option(help="The folder of profiles.yml.", rich_help_panel=_DBT)]
Target = Annotated[str | None, typer.Option("--target", "-t", help="The profile's target.", rich_help_panel=_DBT)]
Json = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]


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
        raise typer.BadParameter(f"{text} is not a day such as 2024-06-01.")
    return day
