import sys
from collections.abc import Sequence
from time import monotonic
from typing import Annotated, Literal

import typer

from layergate.cli.options import ProfilesDir, ProjectDir, Target
from layergate.errors import UserError
from layergate.project.files import Format
from layergate.project.place import Place
from layergate.text import count, shown

_FOUND = "Otherwise found from the files"
_LAYOUT = "For CSV files and workbooks"
SECONDS_BETWEEN_PROGRESS = 3
_FETCH = "To fetch the files with `layergate ingest`"


def new(
    business: Annotated[str, typer.Argument(help="Such as `shop`. It names the source and the folders.")],
    table: Annotated[str, typer.Argument(help="Such as `orders`.")],
    files: Annotated[str, typer.Option(metavar="DIR", help="The folder that the files land in, or its s3:// URL.")],
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Keep one current row per key. Repeat it for a composite key."),
    ] = None,
    history: Annotated[bool, typer.Option("--history", help="Also keep every version, in a zipper table.")] = False,
    snapshot: Annotated[
        bool | None,
        typer.Option(
            help="Each delivery is the whole table, so a missing key is deleted. Default: for one undated file."
        ),
    ] = None,
    date_column: Annotated[
        str | None, typer.Option(metavar="COL", help="It gives each row's business day. Default: the file's day.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="Of text files. Default: utf-8.")] = None,
    done_marker: Annotated[
        str | None, typer.Option(metavar="NAME", help="Read a day only once it has this file.")
    ] = None,
    bad_rows: Annotated[
        str | None, typer.Option(metavar="SHARE", help="Set unreadable lines aside, up to a share such as 1%.")
    ] = None,
    file_format: Annotated[Format | None, typer.Option("--format", rich_help_panel=_FOUND)] = None,
    date_format: Annotated[str | None, typer.Option(help="Such as %d/%m/%Y.", rich_help_panel=_FOUND)] = None,
    decimal_mark: Annotated[str | None, typer.Option(help="A point or a comma.", rich_help_panel=_FOUND)] = None,
    text: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Keep this column as text. Repeat it for more.", rich_help_panel=_FOUND),
    ] = None,
    nulls: Annotated[
        list[str] | None, typer.Option("--null", help="A spelling of NULL. Repeat it for more.", rich_help_panel=_FOUND)
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of a workbook with several.", rich_help_panel=_LAYOUT)
    ] = None,
    header: Annotated[
        Literal["true", "false"] | None, typer.Option(help="Whether a line names the columns.", rich_help_panel=_LAYOUT)
    ] = None,
    no_header: Annotated[
        bool, typer.Option("--no-header", help="The same as --header false.", rich_help_panel=_LAYOUT)
    ] = False,
    skip: Annotated[
        int | None, typer.Option(metavar="N", help="Lines to leave out at the top.", rich_help_panel=_LAYOUT)
    ] = None,
    skip_footer: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Lines to leave out at the end, not counting empty ones.", rich_help_panel=_LAYOUT
        ),
    ] = None,
    skip_rows: Annotated[
        str | None,
        typer.Option(metavar="REGEX", help="Lines to leave out, such as subtotals.", rich_help_panel=_LAYOUT),
    ] = None,
    keep_rows: Annotated[
        str | None,
        typer.Option(metavar="REGEX", help="Rows that only look like totals or notes.", rich_help_panel=_LAYOUT),
    ] = None,
    cells: Annotated[
        str | None,
        typer.Option(
            "--range", metavar="CELLS", help="Such as A5:F200, A5:F or a table's name.", rich_help_panel=_LAYOUT
        ),
    ] = None,
    separator: Annotated[
        str | None, typer.Option(metavar="CHAR", help="Between values.", rich_help_panel=_LAYOUT)
    ] = None,
    short_rows: Annotated[
        bool, typer.Option("--short-rows", help="A row may leave out its last, empty fields.", rich_help_panel=_LAYOUT)
    ] = False,
    escape: Annotated[
        str | None,
        typer.Option(metavar="CHAR", help="It stands before a quote inside a value.", rich_help_panel=_LAYOUT),
    ] = None,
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
    from layergate.commands.new import Origin, Wishes, add_table

    if (read or cursor) and not connection:
        raise UserError("--read and --cursor need --from.")
    origin = Origin(connection, read or table, cursor) if connection else None
    given: dict[str, object] = {
        "format": file_format,
        "encoding": encoding,
        "done_marker": done_marker,
        "tables": tables or None,
        "date_format": date_format,
        "decimal_mark": decimal_mark,
        "nulls": nulls or None,
        "snapshot": snapshot,
        "sheet": sheet,
        "header": False if no_header else header,
        "skip": skip,
        "skip_footer": skip_footer,
        "skip_rows": skip_rows,
        "keep_rows": keep_rows,
        "range": cells,
        "bad_rows": bad_rows,
        "separator": "\t" if separator == "\\t" else separator,
        "escape": escape,
        "short_rows": short_rows,
    }
    place = Place(project_dir, profiles_dir, target)
    wishes = Wishes(key or (), history, date_column, text or ())
    report = add_table(place, business, table, files, wishes, _Terminal(), origin, **given)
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


class _Terminal:
    def __init__(self) -> None:
        self._last_progress = monotonic()

    def ask(self, question: str, option: str, choices: Sequence[str]) -> str:
        if (answer := self.offer(question, choices)) is None:
            options = " or ".join(f"{option} {choice!r}" for choice in choices)
            raise UserError(f"{shown(question, 500)} Pass {options}.")
        return answer

    def offer(self, question: str, choices: Sequence[str]) -> str | None:
        if not sys.stdin.isatty():
            return None
        spelled = {shown(choice): choice for choice in choices}
        while (answer := typer.prompt(f"{shown(question, 500)} ({' or '.join(spelled)})")) not in spelled:
            pass
        return spelled[answer]

    def progress(self, done: str) -> None:
        if monotonic() - self._last_progress > SECONDS_BETWEEN_PROGRESS:
            self._last_progress = monotonic()
            typer.echo(f"So far: {done}", err=True)
