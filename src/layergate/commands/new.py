"""`layergate new`: a source, its models and their suites, from the files."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from layergate.engine.duck import keywords
from layergate.errors import Location, UserError, did_you_mean
from layergate.landing.fields import Field, Layout
from layergate.landing.folder import EXTENSIONS, LandedFile, extension, is_data, list_files, walk
from layergate.landing.inference import Ask, Inferred, infer
from layergate.landing.jsonlines import objects
from layergate.landing.survey import Survey, blaming, survey
from layergate.project.config import Config, load_config
from layergate.project.files import LOGS, Files, Ingest, declared
from layergate.project.place import Place
from layergate.scaffold.business import Business
from layergate.scaffold.changes import Changes
from layergate.scaffold.projects import first_path, project_name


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


def add_table(
    place: Place,
    business: str,
    table: str,
    folder: Path,
    *,
    key: Sequence[str],
    history: bool,
    ask: Ask,
    origin: Origin | None,
    **given: Any,
) -> NewReport:
    """`given` holds the keys of `meta.files` that the user has settled."""
    root, config = place.root, load_config(place.root)
    for name in (business, table):
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
            raise UserError(f"`{name}` becomes part of model names, so use only letters, digits and underscores.")
    given, ingest = {name: value for name, value in given.items() if value}, None
    if given.get("snapshot") and origin:
        raise UserError("--snapshot is for exported files. Without --cursor, --from loads the whole table each time.")
    key = [name.strip() for names in key for name in names.split(",")]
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
    found = survey(files, spec, table)
    key = _key(found, key, history)
    if spec.snapshot and spec.format in LOGS:
        raise UserError("--snapshot is for full exports, and these files are a change log. Leave it out.")
    found.spec = found.spec.model_copy(update={"key": key})
    inferred = infer(files, found, ask)
    models_dir = first_path(root, "model-paths", "models")
    contents = Business(
        business, table, inferred.spec, inferred.fields, key, history, config, models_dir, keywords(), ingest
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


def _first_ingest(
    root: Path, config: Config, source: str, folder: Path, origin: Origin, key: list[str], given: dict[str, Any]
) -> tuple[Ingest, list[str]]:
    """Lands the rows to learn the columns from. Returns what to declare, and the table's primary key."""
    from layergate.ingest.fetching import address_of, fetch, is_kafka
    from layergate.ingest.request import FetchRequest

    kind = "topic" if is_kafka(address_of(root, config, origin.connection)) else "table"
    if kind == "topic" and "format" not in given:
        raise UserError("Say what the topic holds: --format canal, debezium or jsonl.")
    values = {"connection": origin.connection, kind: origin.name, "cursor": origin.cursor}
    ingest = declared(Ingest, values | {"deletes": kind == "table" or None}, "this table", Location("the options"))
    files = Files(folder=str(folder.absolute()), format=given.setdefault("format", "parquet"), key=key)
    request = FetchRequest(ingest, Layout(files, []), f"layergate.{project_name(root)}.{source}")
    return ingest, fetch(root, config, request).key


def _spec(root: Path, folder: Path, given: dict[str, Any]) -> Files:
    folder = Path(os.path.abspath(folder if folder.exists() or not (root / folder).exists() else root / folder))  # noqa: PTH100 - keeps symlinks
    if not folder.is_dir():
        raise UserError(f"--files takes the folder that the files land in, and {folder} is not one.")
    given["folder"] = (folder.relative_to(root) if folder.is_relative_to(root) else folder).as_posix()
    if "format" not in given:
        files = [file for file in walk(root, given["folder"]) if is_data(file)]
        formats = {
            name for file in files for name in ("csv", "jsonl", "parquet") if extension(file) in EXTENSIONS[name]
        }
        if len(formats) != 1:
            held = (
                f"holds {' and '.join(sorted(formats))} files"
                if formats
                else "holds no file whose extension tells its format"
            )
            raise UserError(f"{folder} {held}. Pass --format.")
        given["format"] = formats.pop()
        spec = declared(Files, given, "this table", Location("the options"))
        given["format"] = _kind_of_json(list_files(root, spec).files, spec) if spec.format == "jsonl" else spec.format
    return declared(Files, given, "this table", Location("the options"))


def _kind_of_json(files: Sequence[LandedFile], spec: Files) -> str:
    for file in files:
        with blaming(file, spec):
            for _, first in objects(file, spec.encoding):
                if {"isDdl", "type", "es"} <= first.keys():
                    return "canal"
                return (
                    "debezium"
                    if {"op", "source", "after"} <= first.keys() or first.keys() == {"schema", "payload"}
                    else "jsonl"
                )
    return "jsonl"


def _key(found: Survey, given: Sequence[str], history: bool) -> list[str]:
    layout = Layout(found.spec, [Field(column.name) for column in found.columns.values()])
    key = []
    for name in given or found.spec.key:
        if not (field := layout.field(name)):
            raise UserError(f"The files have no column `{name}`.{did_you_mean(name, (f.name for f in layout.fields))}")
        key.append(field.name)
    if not key and (history or found.spec.format in LOGS):
        raise UserError(
            f"{'--history' if history else 'A change log'} needs the table's key. Pass --key, once for each column."
        )
    return list(dict.fromkeys(key))
