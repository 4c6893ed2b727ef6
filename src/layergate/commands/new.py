"""`layergate new`: a source, its models and their suites, from the files."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from layergate.dbt.engine import installed_engines
from layergate.errors import Location, UserError, did_you_mean
from layergate.landing.fields import Layout
from layergate.landing.folder import EXTENSIONS, LandedFile, extension, is_data, list_files, walk
from layergate.landing.inference import Inferred, infer
from layergate.landing.sniffer import SniffedFiles, kind_of_json, sniff
from layergate.project.config import Config, load_config
from layergate.project.files import LOGS, NO_BAD_ROWS, Files, Ingest, declared
from layergate.project.place import Place
from layergate.scaffold.business import Business, delete_flag
from layergate.scaffold.changes import Changes
from layergate.scaffold.projects import first_path, project_name
from layergate.text import some
from layergate.warehouse.duck import keywords


@dataclass(frozen=True)
class NewReport:
    written: Sequence[str]
    inferred: Inferred
    files: int


@dataclass(frozen=True)
class Origin:
    connection: str
    name: str
    """Of the table or topic."""
    cursor: str | None


@dataclass(frozen=True)
class Wishes:
    """What the user has said of the table's columns and models."""

    key: Sequence[str] = ()
    history: bool = False
    date_column: str | None = None
    text: Sequence[str] = ()


class Dialogue(Protocol):
    def ask(self, question: str, option: str, choices: Sequence[str]) -> str:
        """With no terminal, it stops and names the option."""

    def offer(self, question: str, choices: Sequence[str]) -> str | None:
        """With no terminal, it gives None."""

    def progress(self, done: str) -> None: ...


def add_table(
    place: Place,
    business: str,
    table: str,
    folder: str,
    wishes: Wishes,
    user: Dialogue,
    origin: Origin | None,
    **given: Any,
) -> NewReport:
    """`given` holds the keys of `meta.files` that the user has settled."""
    root, config = place.root, load_config(place.root)
    for name in (business, table):
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
            raise UserError(f"`{name}` becomes part of model names, so use only letters, digits and underscores.")
    given, ingest = {name: value for name, value in given.items() if value is not None}, None
    if given.get("snapshot") and origin:
        raise UserError("--snapshot is for exported files. Without --cursor, --from loads the whole table each time.")
    key = [name.strip() for names in wishes.key for name in names.split(",")]
    if origin:
        ingest, primary_key = _first_ingest(root, config, f"{business}.{table}", folder, origin, key, given)
        key = key or primary_key
        if ingest.cursor and not key:
            raise UserError(
                "The table has no primary key, and a load by cursor needs one. Pass --key, or leave --cursor out."
            )
    spec = _spec(root, folder, given)
    listing = list_files(root, spec)
    files = [*listing.files, *listing.waiting]
    if not files:
        raise UserError(f"There is no {spec.format} file in {folder}. Expected: {', '.join(EXTENSIONS[spec.format])}.")
    found = sniff(files, spec.model_copy(update={"key": key}), table, user.ask)
    found.settle(key=_key(found, wishes.history))
    for name in wishes.text:
        found.column(_named(found, name)).stated = ["varchar"]
    if spec.bad_rows and origin and ingest and ingest.table:
        raise UserError(f"--bad-rows is not {NO_BAD_ROWS}.")
    if spec.snapshot and spec.format in LOGS:
        raise UserError("--snapshot is for full exports, and these files are a change log. Leave it out.")
    date_column = wishes.date_column and _named(found, wishes.date_column)
    inferred = infer(files, found, user.ask, user.progress)
    inferred = inferred if origin else _with_deliveries(inferred, files, user)
    inferred, date_column = _with_business_date(inferred, date_column, user)
    models_dir = first_path(root, "model-paths", "models")
    reserved = keywords().union(*(engine.reserved_words for engine in installed_engines()))  # so it runs on any
    system = frozenset[str]().union(*(engine.system_columns for engine in installed_engines()))
    contents = Business(
        business, table, inferred, wishes.history, date_column, config, models_dir, reserved, system, ingest
    ).files()
    models = {Path(path).name for path in contents if path.endswith(".sql")}
    taken = [path for path in contents if (root / path).exists()]
    taken += [file.relative_to(root).as_posix() for file in (root / models_dir).rglob("*.sql") if file.name in models]
    if taken:
        raise UserError(
            f"{taken[0]} exists, and nothing was written. Choose another name, or remove that table's files."
        )
    changes = Changes(root)
    for path, content in contents.items():
        changes.write(path, content)
    return NewReport(changes.written, inferred, len(files))


def _noting(inferred: Inferred, note: str, **settings: Any) -> Inferred:
    return replace(inferred, spec=inferred.spec.model_copy(update=settings), notes=[*inferred.notes, note])


def _with_deliveries(inferred: Inferred, files: Sequence[LandedFile], user: Dialogue) -> Inferred:
    """Settles whether a delivery holds changes, or the whole table."""
    spec, flag = inferred.spec, delete_flag(inferred.fields)
    undated = [file.name for file in files if file.day is None]
    if flag and spec.bad_rows:
        raise UserError(f"`{flag.name}` shows a flattened change log. --bad-rows is not {NO_BAD_ROWS}.")
    if flag:
        effect = "A row that it marks deletes its key" if spec.key else "Pass --key to apply its deletes"
        inferred = _noting(inferred, f"`{flag.name}` shows that the files are a flattened change log. {effect}.")
    elif spec.key and spec.format not in LOGS and "snapshot" not in spec.model_fields_set and not spec.bad_rows:
        effect = "a key that the next delivery lacks is deleted"
        if len(files) == len(undated) == 1:
            note = f"One undated file with a key is taken for the whole table, so {effect}. If not, pass --no-snapshot."
            return _noting(inferred, note, snapshot=True)
        if inferred.has_full_exports:
            seen = "Each day's files repeat the keys of the day before."
            answer = user.offer(f"{seen} Are they the whole table, so that {effect}?", ["yes", "no"])
            if answer == "yes":
                return _noting(inferred, f"Each day's files are the whole table, so {effect}.", snapshot=True)
            if answer is None:
                inferred = _noting(inferred, f"{seen} If they are the whole table, pass --snapshot, so that {effect}.")
    if undated and not spec.snapshot:
        return _noting(
            inferred,
            f"There is no YYYY-MM-DD or YYYYMMDD in the path of {some(undated, 2)}. Such a file belongs to the day on "
            "which it is first loaded, and overwriting it corrects that day. To keep each export, date its name.",
        )
    return inferred


def _with_business_date(inferred: Inferred, column: str | None, user: Dialogue) -> tuple[Inferred, str | None]:
    dates = inferred.business_dates
    if column and column not in dates:
        others = f" These do: {some(dates)}." if dates else ""
        raise UserError(
            f"--date-column needs a date or timestamp in every row, and `{column}` does not hold one.{others} "
            "For dates such as 20240301, add --date-format %Y%m%d."
        )
    if column or not dates:
        return inferred, column
    answer = user.offer(
        "Which column gives each row's business day? With none, it is its file's day.", ["none", *dates]
    )
    if answer is None:
        return _noting(
            inferred, f"Each row's day is its file's. To take it from {some(dates)}, pass --date-column."
        ), None
    return inferred, None if answer == "none" else answer


def _first_ingest(
    root: Path, config: Config, source: str, folder: str, origin: Origin, key: list[str], given: dict[str, Any]
) -> tuple[Ingest, list[str]]:
    """Lands the rows to learn the columns from. Returns what to declare, and the table's primary key."""
    from layergate.ingest.fetching import address_of, fetch, is_kafka
    from layergate.ingest.request import FetchRequest

    kind = "topic" if is_kafka(address_of(root, config, origin.connection)) else "table"
    if kind == "topic" and "format" not in given:
        raise UserError("Say what the topic holds: --format canal, debezium or jsonl.")
    values = {"connection": origin.connection, kind: origin.name, "cursor": origin.cursor}
    ingest = declared(Ingest, values | {"deletes": kind == "table" or None}, "this table", Location("the options"))
    files = Files(
        folder=folder if "://" in folder else str(Path(folder).absolute()),
        format=given.setdefault("format", "parquet"),
        key=key,
    )
    request = FetchRequest(ingest, Layout(files, []), f"layergate.{project_name(root)}.{source}")
    return ingest, fetch(root, config, request).key


def _from_root(root: Path, folder: Path) -> str:
    folder = Path(os.path.abspath(folder if folder.exists() or not (root / folder).exists() else root / folder))  # noqa: PTH100 - keeps symlinks
    if not folder.is_dir():
        raise UserError(f"--files takes the folder that the files land in, and {folder} is not one.")
    return (folder.relative_to(root) if folder.is_relative_to(root) else folder).as_posix()


def _spec(root: Path, folder: str, given: dict[str, Any]) -> Files:
    given["folder"] = folder if "://" in folder else _from_root(root, Path(folder))
    if "format" not in given:
        files = [file for file in walk(root, given["folder"]) if is_data(file)]
        kinds = ("csv", "xlsx", "jsonl", "parquet")
        formats = {name for file in files for name in kinds if extension(file) in EXTENSIONS[name]}
        if len(formats) != 1:
            held = (
                f"holds {' and '.join(sorted(formats))} files"
                if formats
                else "holds no file whose extension tells its format"
            )
            raise UserError(f"{folder} {held}. Pass --format.")
        given["format"] = formats.pop()
        spec = declared(Files, given, "this table", Location("the options"))
        given["format"] = kind_of_json(list_files(root, spec).files, spec) if spec.format == "jsonl" else spec.format
    return declared(Files, given, "this table", Location("the options"))


def _named(found: SniffedFiles, name: str) -> str:
    """A column's name as the source will declare it."""
    layout = found.as_text()
    if not (field := layout.field(name) or layout.field(name.replace(".", "_"))):
        raise UserError(f"The files have no column `{name}`.{did_you_mean(name, (f.name for f in layout.fields))}")
    return field.name


def _key(found: SniffedFiles, history: bool) -> list[str]:
    key = [_named(found, name) for name in found.spec.key]
    if not key and (history or found.spec.format in LOGS):
        raise UserError(
            f"{'--history' if history else 'A change log'} needs the table's key. Pass --key, once for each column."
        )
    return list(dict.fromkeys(key))
