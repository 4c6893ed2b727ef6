import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from layergate.cli.options import ProfilesDir, ProjectDir, Target
from layergate.errors import UserError
from layergate.project.files import Format
from layergate.project.place import Place
from layergate.text import count, shown

_FOUND = "Otherwise found from the files"
_FETCH = "To fetch the files with `layergate ingest`"


def new(
    business: Annotated[str, typer.Argument(help="Such as `shop`. It names the source and the folders.")],
    table: Annotated[str, typer.Argument(help="Such as `orders`.")],
    files: Annotated[Path, typer.Option(metavar="DIR", help="The folder that the files land in.")],
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Keep one current row per key. Repeat it for a composite key."),
    ] = None,
    history: Annotated[bool, typer.Option("--history", help="Also keep every version, in a zipper table.")] = False,
    snapshot: Annotated[
        bool, typer.Option("--snapshot", help="Each delivery is the whole table, so a missing key is deleted.")
    ] = False,
    encoding: Annotated[str | None, typer.Option(help="Of text files. Default: utf-8.")] = None,
    done_marker: Annotated[
        str | None, typer.Option(metavar="NAME", help="Read a day only once it has this file.")
    ] = None,
    file_format: Annotated[Format | None, typer.Option("--format", rich_help_panel=_FOUND)] = None,
    date_format: Annotated[str | None, typer.Option(help="Such as %d/%m/%Y.", rich_help_panel=_FOUND)] = None,
    decimal_mark: Annotated[str | None, typer.Option(help="A point or a comma.", rich_help_panel=_FOUND)] = None,
    tables: Annotated[
        list[str] | None,
        typer.Option("--table", help="Of a change log. Repeat it to merge several.", rich_help_panel=_FOUND),
    ] = None,
    connection: Annotated[
        str | None,
        typer.Option("--from", metavar="NAME", help="One of `connections` in layergate.yml.", rich_help_panel=_FETCH),
    ] = None,
    read: Annotated[
        str | None, typer.Option(metavar="NAME", help="Its table or topic. Default: TABLE.", rich_help_panel=_FETCH)
    ] = None,
    cursor: Annotated[
        str | None,
        typer.Option(metavar="COL", help="It grows with each change. Default: load in full.", rich_help_panel=_FETCH),
    ] = None,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Write a source, its buffer and ODS models and their suites, from every row of the landed files.

    Example: `layergate new shop orders --files landing/orders --key id --history`
    """
    from layergate.commands.new import Origin, add_table

    if (read or cursor) and not connection:
        raise UserError("--read and --cursor need --from.")
    origin = Origin(connection, read or table, cursor) if connection else None
    given: dict[str, object] = {
        "format": file_format,
        "encoding": encoding,
        "done_marker": done_marker,
        "tables": tables,
    }
    given |= {"date_format": date_format, "decimal_mark": decimal_mark, "snapshot": snapshot}
    place = Place(project_dir, profiles_dir, target)
    report = add_table(place, business, table, files, key=key or [], history=history, ask=_ask, origin=origin, **given)
    found = report.inferred.spec.model_dump(exclude_defaults=True, exclude={"folder"})
    typer.echo(f"Read {count(report.files, 'file')}. {shown(found, 400)}")
    width = max(len(shown(field.name)) for field in report.inferred.fields)
    for field in report.inferred.fields:
        typer.echo(
            f"  {shown(field.name):<{width}}  {field.type}{', not in every file' if field.reading.optional else ''}"
        )
    for note in report.inferred.notes:
        typer.echo(f"Note: {shown(note, 500)}")
    typer.echo("\n  ".join(["Wrote", *report.written]))
    typer.echo("Next: dbt build")


def _ask(question: str, option: str, choices: Sequence[str]) -> str:
    if not sys.stdin.isatty():
        raise UserError(f"{shown(question, 300)} Pass {' or '.join(f'{option} {choice!r}' for choice in choices)}.")
    while (answer := typer.prompt(f"{shown(question, 300)} ({' or '.join(choices)})")) not in choices:
        pass
    return answer
