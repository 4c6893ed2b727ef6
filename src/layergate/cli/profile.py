from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from layergate.cli.options import Json, ProfilesDir, ProjectDir, Target, console, print_json
from layergate.project.place import Place
from layergate.text import count, shown

if TYPE_CHECKING:
    from collections.abc import Sequence

    from layergate.rules.profiling.columns import Profile


def profile(
    model: str,
    suggest: Annotated[bool, typer.Option("--suggest", help="Write a suite, where the model has none.")] = False,
    json: Json = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Show a built model's counts, nulls, distinct values, lengths, quartiles, top values and patterns.

    Example: `layergate profile dwd_flights_departures --suggest`
    """
    from layergate.commands.profile import profile_model

    found, suite = profile_model(Place(project_dir, profiles_dir, target), model, with_suite=suggest)
    if json:
        print_json(asdict(found) | {"suite": suite and asdict(suite)})
        return
    _print_profile(model, found)
    if suite and suite.is_written:
        typer.echo(f"Wrote {suite.path}. Read it, then run: dbt build -s {model}")
    elif suite:
        typer.echo(f"\n{suite.path} exists and is unchanged. Rules that you could add to it:\n\n{suite.text}")


def _print_profile(model: str, found: Profile) -> None:
    typer.echo(f"{model}: {count(found.rows, 'row')}")
    table = Table("Column", "Type", "Nulls", "Distinct", "Values", box=None, pad_edge=False)
    for column in found.columns:
        facts = {
            "min, quartiles, max": ", ".join(shown(value, 26) for value in column.quartiles),
            "length min, median, max": ", ".join(map(str, column.lengths)),
            "top": "<pii>" if column.pii else _tally(column.top_values),
            "patterns": _tally(column.patterns),
        }
        nulls = f"{column.nulls:,}" + (f" ({column.nulls / found.rows:.1%})" if column.nulls else "")
        values = "\n".join(f"{label}: {text}" for label, text in facts.items() if text)
        table.add_row(shown(column.name), shown(column.type, 24), nulls, f"{column.distinct:,}", values)
    console().print(table)


def _tally(counts: Sequence[tuple[Any, int]]) -> str:
    return ", ".join(f"{shown(value, 26)} ({times:,})" for value, times in counts[:4])
