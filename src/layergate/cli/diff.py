from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from layergate.cli.options import Json, ProfilesDir, ProjectDir, Target, print_json
from layergate.gate.message import trial
from layergate.project.place import Place
from layergate.text import count, shown

if TYPE_CHECKING:
    from layergate.review.diff import Diff


def diff(
    model: str,
    key: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="Default: that of its uniqueness rule, or its unique_key.")
    ] = None,
    json: Json = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Build a model's working copy aside, gate it, and compare it with what is published. It changes nothing.

    Example: `layergate diff dws_flights_carrier_daily`
    """
    from layergate.commands.diff import diff_model

    names = [name.strip() for given in key or () for name in given.split(",")]
    result, found = diff_model(Place(project_dir, profiles_dir, target), model, names)
    if json:
        print_json(
            {"model": model, "passes": result.status == "published", "rules": list(map(vars, result.rules))}
            | asdict(found)
        )
    else:
        typer.echo(trial(model, result))
        _print_diff(found)
    raise typer.Exit(int(result.status != "published"))


def _print_diff(found: Diff) -> None:
    if found.published_rows is None:
        typer.echo(f"Nothing is published yet. The working copy has {count(found.new_rows, 'row')}.")
        return
    typer.echo(f"Schema: {shown('; '.join(found.schema), 2000) if found.schema else 'unchanged'}")
    changes = f"{found.added:,} added, {found.removed:,} removed"
    changes += (
        f", {found.changed:,} changed, by {', '.join(found.key)}"
        if found.key
        else ", compared whole: there is no unique key (see --key)"
    )
    typer.echo(f"Rows: {found.published_rows:,} published, {found.new_rows:,} now; {changes}")
    for column in found.columns:
        typer.echo(f"  {shown(column.name)}: differs in {count(column.rows, 'row')}")
        for key, old, new in column.examples:
            typer.echo(f"    {shown(key)}: {shown(old)} -> {shown(new)}")
