from typing import Annotated

import typer

from layergate.cli.options import ProfilesDir, ProjectDir, Target
from layergate.project.place import Place


def expire(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be dropped.")] = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Drop the days, temporary tables, audit rows and metric history that are past each model's `lifecycle`.

    It also drops the results of old runs from the ledger.

    Example: `layergate expire --dry-run`
    """
    from layergate.commands.expire import expire_all, prune_ledger

    place, verb, is_idle = Place(project_dir, profiles_dir, target), "would drop" if dry_run else "dropped", True
    for expiry in expire_all(place, dry_run=dry_run):
        lines = [f"{verb} {what}" for what in expiry.dropped]
        for line in [*lines, *dict.fromkeys(expiry.notes)]:
            typer.echo(f"{expiry.node.name}: {line}")
        is_idle &= not lines
    if pruned := prune_ledger(place, dry_run=dry_run):
        typer.echo(f"The ledger: {verb} {pruned}")
    elif is_idle:
        typer.echo("Nothing is past its lifecycle.")
