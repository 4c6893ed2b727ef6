from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from layergate.cli.markdown import code
from layergate.cli.options import Json, ProfilesDir, ProjectDir, Target, console, print_json
from layergate.errors import UserError
from layergate.project.place import Place
from layergate.text import count, shown, some

if TYPE_CHECKING:
    from layergate.project.graph import Project
    from layergate.review.impact import Impact

ROWS_IN_MARKDOWN = 100


def impact(
    subject: Annotated[
        str | None, typer.Argument(metavar="[MODEL[.COLUMN]]", help="A source is `<source>.<table>`.")
    ] = None,
    state: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Take all that changed since the manifest.json there, and print Markdown."),
    ] = None,
    json: Json = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """List the models, products, levels and owners that a model, a column or a change reaches.

    Example: `layergate impact flights.departures.dep_delay`
    """
    if bool(subject) == bool(state):
        raise UserError("Give either a model, or --state.")
    from layergate.commands.impact import impact_of, impact_since

    place = Place(project_dir, profiles_dir, target)
    project, found = impact_since(place, state) if state else impact_of(place, str(subject))
    models = [reached.node for reached in found.models]
    if json:
        listed = {node.name: project.level(node) for node in [*(found.changed if state else ()), *models]}
        levels = listed | {product.name: product.level for product in found.products}
        names = {
            "models": list(listed),
            "products": [product.name for product in found.products],
            "owners": found.owners,
        }
        print_json(names | {"levels": levels, "changed": [node.name for node in found.changed]})
    elif state:
        typer.echo(_markdown(project, found))
    else:
        _print_text(str(subject), project, found)


def _print_text(subject: str, project: Project, found: Impact) -> None:
    typer.echo(f"{subject} reaches {count(len(found.models), 'model')} and {count(len(found.products), 'product')}.")
    table = Table("", "Level", "Owner", "Through", box=None, pad_edge=False)
    for reached in found.models:
        node = reached.node
        table.add_row(
            node.name, project.level(node), node.owner or "", reached.how or some([shown(c) for c in reached.columns])
        )
    for product in found.products:
        table.add_row(f"{product.name} (product)", product.level, product.owner or "", "")
    if table.rows:
        console().print(table)
    if found.owners:
        typer.echo(f"Owners: {', '.join(found.owners)}")


def _markdown(project: Project, found: Impact) -> str:
    if not found.changed:
        return "## Impact\n\nNo model or source has changed."
    changed = {node.id for node in found.changed}
    nodes = [*found.changed, *(reached.node for reached in found.models if reached.node.id not in changed)]
    reach = f"{count(len(nodes) - len(changed), 'more model')} and {count(len(found.products), 'product')}"
    lines = [
        "## Impact",
        "",
        f"{len(changed):,} changed, reaching {reach}. The highest level is **{min(map(project.level, nodes))}**.",
    ]
    if found.products:
        lines += ["", "| Product | Level | Owner | Due |", "|---|---|---|---|"]
        lines += [f"| {code(p.name)} | {p.level} | {code(p.owner)} | {p.deadline or ''} |" for p in found.products]
    lines += ["", "| Model | Level | Owner | |", "|---|---|---|---|"]
    for node in nodes[:ROWS_IN_MARKDOWN]:
        why = "changed" if node.id in changed else "downstream"
        lines.append(f"| {code(node.name)} | {project.level(node)} | {code(node.owner)} | {why} |")
    lines += ["", f"And {len(nodes) - ROWS_IN_MARKDOWN:,} more."] if len(nodes) > ROWS_IN_MARKDOWN else []
    return "\n".join([*lines, "", f"Owners to tell: {', '.join(map(code, found.owners)) or 'none'}"])
