from dataclasses import asdict
from typing import Annotated

import typer
from rich.table import Table

from layergate.cli.diff_report import diff_lines
from layergate.cli.options import Json, ProfilesDir, ProjectDir, Target, console, print_json
from layergate.project.place import Place
from layergate.text import count, shown, some


def releases(
    exposure: str,
    diff: Annotated[
        tuple[str, str] | None, typer.Option(metavar="A B", help="Compare the releases with these numbers.")
    ] = None,
    json: Json = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """List a product's releases, with the data date, run, commit, checks and waivers of each. Or compare two.

    Example: `layergate releases morning_report --diff 12 15`
    """
    place = Place(project_dir, profiles_dir, target)
    if diff:
        _compare(place, exposure, diff, json)
    else:
        _list(place, exposure, json)


def _compare(place: Place, exposure: str, names: tuple[str, str], json: bool) -> None:
    from layergate.commands.releases import diff_releases

    tables = diff_releases(place, exposure, names)
    if json:
        print_json({"tables": {name: found and asdict(found) for name, found in tables.items()}})
        return
    for name, found in tables.items():
        if found is None or found.published_rows is None:
            typer.echo(f"{shown(name)}: only in {names[found is not None]}")
        else:
            lines = ["the same"] if found.is_empty else ["differs", *diff_lines(found)]
            typer.echo(f"{shown(name)}: " + "\n  ".join(lines))


def _list(place: Place, exposure: str, json: bool) -> None:
    from layergate.commands.releases import list_releases

    config, found = list_releases(place, exposure)
    if json:
        own = ("version", "released_at", "data_date", "commit", "checks", "waivers")
        entries = [
            {"number": each.version.number, "run": each.run, "kept": each.is_kept, "failed": each.version.failed}
            | {name: getattr(each.version.first, name) for name in own}
            | {
                "current_at": each.version.at,
                "rolled_back": each.version.is_rolled_back,
                "kept_for": each.version.kept_for,
            }
            for each in found
        ]
        print_json({"releases": entries})
        return
    listed = [each for each in found if each.is_kept or each.version.at or each.version.is_rolled_back]
    table = Table("Release", "Made", "Data to", "Run", "Commit", "Checks", "Waivers", "State", box=None, pad_edge=False)
    for each in listed:
        version, first = each.version, each.version.first
        facts = (config.local(first.released_at), str(first.data_date or "-"), each.run[:8], first.commit or "-")
        table.add_row(version.number, *facts, version.checks, str(len(first.waivers)), version.state)
    console().print(table if found else f"{exposure} has not been released yet.")
    for version in (each.version for each in listed if each.version.failed):
        typer.echo(f"Not met in {version.number}: {some(version.failed)}")
    for waiver in dict.fromkeys(waiver for each in listed for waiver in each.version.first.waivers):
        numbers = [each.version.number for each in listed if waiver in each.version.first.waivers]
        typer.echo(f"Waived in {some(numbers)}: {shown(waiver, 500)}")
    if others := len(found) - len(listed):
        typer.echo(f"No longer kept: {count(others, 'release')}. --json lists those too.")
