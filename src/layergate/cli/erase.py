from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from layergate.cli.options import ProfilesDir, ProjectDir, Reason, Target
from layergate.errors import UserError
from layergate.project.place import Place
from layergate.text import count, shown

if TYPE_CHECKING:
    from layergate.erasure.receipt import Receipt

NOT_CHECKED = (
    "Not checked: the source system, backups, other targets, alerts that were sent, other machines' logs and sites, "
    "and disk space that a database has freed but not yet reused."
)


def erase(
    column: Annotated[str, typer.Argument(metavar="SOURCE.TABLE.COLUMN")],
    reason: Reason,
    values: Annotated[
        list[str] | None, typer.Argument(metavar="[VALUE]...", help="Without any, each line of standard input is one.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would go, by table.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Remove the rows with these values from a source's buffer and all that was made from them, for good.

    Exits with 1 if there is a place that it could not reach. LAYERGATE_ERASURE_KEY must be set.

    Example: `layergate erase shop.customers.email ann@example.com --reason "Request 1042"`
    """
    if values in (None, [], ["-"]):
        if not (yes or dry_run):
            raise UserError("Give the values. Or send them to standard input, one a line, with --yes or --dry-run.")
        try:
            values = [line.strip() for line in sys.stdin.buffer.read().decode("utf-8-sig").splitlines()]
        except UnicodeDecodeError:
            raise UserError("Standard input is not UTF-8. Save the values in that encoding.") from None
    if not (values := [value for value in values or () if value.strip()]):
        raise UserError("There is no value to erase.")
    del sys.argv[2:]  # dbt writes the command line to its log
    from layergate.commands.erase import erase_values, plan_erasure

    place, subject = Place(project_dir, profiles_dir, target), f"{count(len(set(values)), 'value')} of {shown(column)}"
    if dry_run or not yes:
        _print(f"Erasing {subject} would change:", plan_erasure(place, column, values, reason), "Would not be reached")
        if dry_run:
            return
        typer.confirm("This cannot be undone. Erase them?", abort=True)
    receipt = erase_values(place, column, values, reason)
    _print(f"\nErased {subject}:", receipt, "NOT REACHED")
    typer.echo(
        f"Searched: {', '.join(receipt.searched)}. {'' if receipt.unreached else 'None has the values.'}".strip()
    )
    typer.echo(NOT_CHECKED)
    raise typer.Exit(1 if receipt.unreached else 0)


def _print(heading: str, receipt: Receipt, label: str) -> None:
    width = max(map(len, receipt.rows), default=0)
    typer.echo(heading)
    for line in [f"{place:<{width}}  {rows}" for place, rows in receipt.rows.items()] or ["no row"]:
        typer.echo(f"  {line}")
    for note in receipt.notes:
        typer.echo(shown(note, 600))
    for line in dict.fromkeys(receipt.unreached):
        typer.echo(f"{label}  {shown(line, 600)}")
