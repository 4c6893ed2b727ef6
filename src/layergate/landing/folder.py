"""Finds a source's files, and the day that each belongs to."""

import gzip
import hashlib
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from fnmatch import fnmatch
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from upath import UPath

from layergate import storage
from layergate.errors import Location, UserError
from layergate.project.files import Files

SETTLE_SECONDS = 1
_HIDDEN = (".", "_temporary")
_JSON = (".jsonl", ".ndjson", ".json")
EXTENSIONS = {
    "csv": (".csv", ".tsv", ".psv", ".txt"),
    "xlsx": (".xlsx", ".xlsm", ".xls"),
    "jsonl": _JSON,
    "parquet": (".parquet", ".pq"),
    "canal": (*_JSON, ".log", ".txt"),
    "debezium": (*_JSON, ".log", ".txt"),
}
_NOT_DATA = re.compile(
    r"[._]|~\$|readme|.*(\.(tmp|temp|part|partial|crdownload|crc|md5|sha\d*|done|ok|bak|md)|~)$", re.I
)
_DAY = re.compile(r"(?<!\d)(?=((?:19|20)\d\d)(-?)(\d\d)\2(\d\d)(?:\d\d){0,3}(?:\d{3})?(?!\d))", re.ASCII)
_DAY_KEY = re.compile(r"(?<![^/])(dt|ds|pt|[^/=]*(date|day))=(?=\d{4}-?\d\d-?\d\d/)", re.ASCII | re.I)
_NUMBER_FOLDER = re.compile(r"(?<![^/])[^/=]+=\d+/", re.ASCII)
_DAY_FOLDERS = re.compile(r"(?<![^/])year=(\d{4})/month=(\d\d?)/day=(\d\d?)/", re.ASCII | re.I)


@dataclass(frozen=True)
class LandedFile:
    path: UPath
    name: str
    """Its path below the source's folder."""
    day: date | None
    listed_as: str | None = None
    """An object's version. Unlike a file, an object is never seen half written."""

    def version(self) -> str:
        """Changes whenever the content may have. The change time catches a copy that keeps size and date."""
        if self.listed_as:
            return self.listed_as
        status = self.local.stat()
        return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"

    def has_changed(self, version: str) -> bool:
        return not self.listed_as and (not self.path.exists() or self.version() != version)

    @property
    def local(self) -> Path:
        return storage.fetched(self.path, self.listed_as or "")

    def digest(self) -> str:
        with self.local.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]

    def open(self) -> IO[bytes]:
        return gzip.open(self.local) if self.name.lower().endswith(".gz") else self.local.open("rb")  # type: ignore[return-value]


@dataclass
class Listing:
    files: list[LandedFile] = field(default_factory=list)
    """In the order of their names, with numbers by value: 2 comes before 10."""
    waiting: list[LandedFile] = field(default_factory=list)
    """For their day's done marker."""
    ignored: list[str] = field(default_factory=list)
    """Files that may be data, but not of this format."""


def list_files(root: Path, spec: Files) -> Listing:
    listing, everything = Listing(), walk(root, spec.folder)
    markers = [file for file in everything if spec.done_marker and fnmatch(file.path.name, spec.done_marker)]
    done = {_written_day(marker.name) or marker.path.parent for marker in markers}
    for file in everything:
        if not is_data(file) or (spec.done_marker and fnmatch(file.path.name, spec.done_marker)):
            continue
        if fnmatch(file.path.name, spec.pattern) if spec.pattern else extension(file) in EXTENSIONS[spec.format]:
            if _printable(name := f"{spec.folder}/{file.name}") != name:
                raise UserError("The name of this file is not UTF-8. Rename it.", Location(_printable(name)))
            is_ready = not spec.done_marker or not done.isdisjoint(_marked_by(file))
            (listing.files if is_ready else listing.waiting).append(file)
        elif not spec.pattern:
            listing.ignored.append(_printable(file.name))
    return listing


def _marked_by(file: LandedFile) -> list[date | UPath | None]:
    """The days and folders whose done marker says that a file is ready. One hour's marker speaks for no other hour."""
    if folders := _DAY_FOLDERS.search(file.name):
        below = file.name[folders.end() :].count("/")
        return [file.day, _written_day(file.name), *file.path.parents[: below + 1]]
    return [file.day or file.path.parent]


def walk(root: Path, folder: str) -> list[LandedFile]:
    def files_in(parent: UPath, below: str) -> Iterator[LandedFile]:
        for path in parent.iterdir():
            if not path.is_dir():
                yield LandedFile(path, below + path.name, day_in(below + path.name))
            elif not path.name.startswith(_HIDDEN):
                yield from files_in(path, f"{below}{path.name}/")

    top = storage.located(root, folder)
    objects = (
        LandedFile(top / name, name, day_in(name), version)
        for name, version in (storage.objects_in(top) if storage.is_remote(top) else {}).items()
        if not any(part.startswith(_HIDDEN) for part in name.split("/")[:-1])
    )
    try:
        return sorted(objects if storage.is_remote(top) else files_in(top, ""), key=lambda file: natural(file.name))
    except OSError as error:
        raise UserError(f"Cannot read the folder {_printable(str(error.filename))}: {error.strerror}.") from None


def _printable(name: str) -> str:
    """Python keeps a byte that is not UTF-8 as half a surrogate pair, which no log or table takes."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def let_settle(files: Iterable[LandedFile]) -> None:
    """Waits until a file that was written a moment ago would have grown, if it were still being written."""
    with suppress(OSError):  # reading it will say what is wrong
        ages = [time.time() - file.local.stat().st_mtime for file in files if not file.listed_as]
        time.sleep(max([SETTLE_SECONDS - age for age in ages if 0 <= age < SETTLE_SECONDS], default=0))


def is_data(file: LandedFile) -> bool:
    return not _NOT_DATA.match(file.path.name)


def extension(file: LandedFile) -> str:
    return Path(file.name.lower().removesuffix(".gz")).suffix


def natural(name: str) -> list[str | int]:
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]


def day_in(path: str) -> date | None:
    if folders := _DAY_FOLDERS.search(path):
        with suppress(ValueError):
            return date(*map(int, folders.groups()))
    if named := _DAY_KEY.search(path):  # so account=20190304/ before it is a number
        path = _NUMBER_FOLDER.sub("", path[: named.start()]) + path[named.start() :]
    return _written_day(path)


def folder_values(path: str) -> dict[str, str | None]:
    """What a path's `key=value` folders say, apart from the file's day."""
    day = day_in(path)
    rest = _DAY_FOLDERS.sub("", path, 1) if day else path
    folders = rest.split("/")[:-1]
    if day and rest == path:  # only one folder gives the day, though another may hold the same date
        same = [folder for folder in folders if folder.rpartition("=")[2] in (f"{day}", f"{day:%Y%m%d}")]
        giving = min(
            same, key=lambda f: bool(_NUMBER_FOLDER.match(f"{f}/") and not _DAY_KEY.match(f"{f}/")), default=""
        )
        folders = [folder for folder in folders if folder != giving]
    return {
        unquote(key): None if value in ("", "__HIVE_DEFAULT_PARTITION__") else unquote(value)
        for key, equals, value in (folder.partition("=") for folder in folders)
        if key and equals
    }


def _written_day(path: str) -> date | None:
    for year, _, month, day in _DAY.findall(path):
        try:
            return date(int(year), int(month), int(day))
        except ValueError:
            continue
    return None
