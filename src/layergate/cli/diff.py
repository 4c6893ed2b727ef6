from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from layergate.cli.diff_report import as_markdown, as_text
from layergate.cli.options import SELECT, Json, ProfilesDir, ProjectDir, Target, print_json, selection
from layergate.errors import UserError
from layergate.project.place import Place

if TYPE_CHECKING:
    from layergate.commands.diff import ModelDiff


def diff(
    context: typer.Context,
    model: Annotated[str | None, typer.Argument(help="One model, instead of a selection.")] = None,
    select: Annotated[list[str] | None, SELECT] = None,
    state: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Production's manifest.json. Its tables stand in for those that this target lacks."
        ),
    ] = None,
    key: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="Default: that of its uniqueness rule, or its unique_key.")
    ] = None,
    form: Annotated[Literal["text", "markdown", "json"], typer.Option("--format")] = "text",
    json: Json = False,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Also exit with 1 if any rows would change.")] = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Build models aside, in order, gate them, and compare each with what is published. It changes nothing.

    Exits with 1 if one would be blocked.

    Example: `layergate diff -s state:modified+ --state ../production --format markdown`
    """
    if not (model or select) or (context.args and not select):
        raise UserError("Give one model, or a selection with -s. The other options are in --help.")
    if select and key:
        raise UserError("--key is for one model, as in `layergate diff MODEL --key COL`.")
    from layergate.commands.diff import diff_models

    names = [name.strip() for given in key or () for name in given.split(",")]
    selecting = selection(select, [*filter(None, [model]), *context.args]) if select else []
    found, products = diff_models(
        Place(project_dir, profiles_dir, target), None if select else model, selecting, names, state
    )
    if not select and found[0].error:
        raise found[0].error
    if json or form == "json":
        models = list(map(_as_json, found))
        print_json(
            {"models": models, "products": [p.name for p in products]} if select else models[0] | {"model": model}
        )
    else:
        typer.echo("\n".join((as_markdown if form == "markdown" else as_text)(found, products)))
    raise typer.Exit(int(any(not each.passes or (exit_code and each.differs) for each in found)))


def _as_json(found: ModelDiff) -> dict[str, Any]:
    return {
        "model": found.node.name,
        "passes": found.passes,
        "rules": list(map(vars, found.result.rules if found.result else ())),
        **(asdict(found.diff) if found.diff else {}),
        "closed": found.closed and asdict(found.closed) | {"days": sorted(found.closed_days)},
        "notes": found.notes,
        "error": found.error and str(found.error),
    }
