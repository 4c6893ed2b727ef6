"""A landing folder that `ingest` writes to. A file and the position that it reaches appear together or not at all.

Files are written under hidden names. One SQLite commit records the new position and the names to give them, and they
are renamed. After a kill, the next run finishes the renames that were committed, and deletes the other drafts.
"""

import json
import os
import shutil
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import date, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4
from zoneinfo import ZoneInfo

from filelock import FileLock, Timeout
from upath import UPath

from layergate import storage
from layergate.errors import UserError
from layergate.ingest.days import OpenDays
from layergate.ingest.keys import LandedKeys
from layergate.landing.folder import LandedFile, day_in, list_files, walk
from layergate.project.files import WATERMARK, Files

SMALL_FILE = 1 << 20
_DRAFT, _POSITION = ".draft-", ".ingest.db"
_MIGRATIONS = (
    """create table if not exists position (json text);
    create table if not exists seen (digest blob primary key, times integer) without rowid;""",
    "create table keys (key text primary key, is_purged integer) without rowid;",
)
"""SQLite's `user_version` counts those that are applied. layergate 0.2.0 made the first tables, and left it at 0."""


class LandingWriter:
    def __init__(self, folder: UPath, desk: Path, database: sqlite3.Connection, zone: ZoneInfo) -> None:
        self._folder, self._desk, self._database, self.is_remote = folder, desk, database, storage.is_remote(folder)
        self.target = ""
        """The one that ingests into this folder, if only one may."""
        self._migrate()
        database.execute("create temp table seeing (digest blob primary key, times integer) without rowid")
        self.keys = LandedKeys(database)
        [(stored,)] = database.execute("select json from position").fetchall() or [("{}",)]
        self.position: dict[str, Any] = json.loads(stored)
        self._started = datetime.now(zone)
        self._rename()
        self.discard_drafts()
        landed = [day for name in self._names() if (day := day_in(name.partition("/")[0]))]
        self.has_files = bool(landed)
        self.is_blank = not (landed or self.position)
        """Whether the folder shows no sign of an earlier load."""
        today, reached = self._started.date(), self.position.get("day")
        first = max([date.fromisoformat(reached) if reached else today - timedelta(1), *landed])
        self.days = OpenDays(first, today, zone)
        """None is before an earlier file's, as changes are applied in the order of their days."""

    def _migrate(self) -> None:
        [(applied,)] = self._database.execute("pragma user_version")
        if applied > len(_MIGRATIONS):
            raise UserError(f"A newer layergate has written to {self._folder}. Upgrade this one.")
        for version, script in enumerate(_MIGRATIONS[applied:], applied + 1):
            self._database.executescript(f"begin; {script} pragma user_version = {version}; commit;")

    def landed_files(self, spec: Files) -> list[LandedFile]:
        """The landed files, oldest first. A file and its compressed copy count as one."""
        files = list_files(self._desk, spec.model_copy(update={"folder": str(self._folder)})).files
        return list({file.name.removesuffix(".gz"): file for file in files}.values())

    def _names(self) -> list[str]:
        """The paths of the folder's files, below it."""
        return [file.name for file in walk(self._desk, str(self._folder))]

    def discard_drafts(self) -> None:
        """Deletes the draft files, except those that are committed and wait to be renamed."""
        for name in self._names():
            if name.startswith(_DRAFT) and name not in self.position.get("renames", {}):
                with storage.reaching(self._folder):
                    (self._folder / name).unlink()

    def draft(self) -> Path:
        return self._desk / f"{_DRAFT}{uuid4().hex}"

    def start_afresh(self) -> None:
        """For a folder that has lost its files and its position. No new file gets the name of one that was loaded."""
        self.position["number"] = int(time.time())

    def new_names(self, days: Iterable[date], extension: str) -> dict[date, str]:
        """A name for a file of each day. Their numbers go on from the last without a gap, in the order of the days."""
        stems = (Path(name).stem.lstrip("_") for name in self._names() if name >= str(self.days.first))
        last = max([self.position.get("number", 0), *(int(stem) for stem in stems if stem.isdecimal())])
        return {day: f"{day}/{number:06}.{extension}" for number, day in enumerate(sorted(days), last + 1)}

    def landed(self, name: str | None) -> Path | None:
        """A landed file, on this machine, if it is still there."""
        return next((file.local for file in walk(self._desk, str(self._folder)) if file.name == name), None)

    def small_last_file(self, day: date, extension: str) -> tuple[str, Path] | None:
        """The newest file, if it is of this day and can take more rows."""
        file = self.landed(name := f"{day}/{self.position.get('number', 0):06}.{extension}")
        return (name, file) if file and file.stat().st_size < SMALL_FILE else None

    def is_landed(self, digest: bytes) -> bool:
        """Whether the last load landed this row.

        Each call uses up one occurrence, so that duplicate rows are not lost.
        """
        return (
            self._database.execute("update seen set times = times - 1 where digest = ? and times", [digest]).rowcount
            > 0
        )

    def remember(self, digest: bytes) -> None:
        """Records the digest of a row that the next load will read again."""
        self._database.execute("insert into seeing values (?, 1) on conflict do update set times = times + 1", [digest])

    def land(self, drafts: Mapping[Path, str], *, is_last: bool = True, **position: Any) -> None:
        """`is_last` says that the source is now read up to the moment when this load began."""
        for draft in drafts:
            _sync(draft)
            if self.is_remote:
                storage.put(draft, self._folder / draft.name)
        _sync(self._desk)
        numbers = [int(Path(name).stem.lstrip("_")) for name in drafts.values()]
        reached = self.days.last if is_last else self.days.first
        self.position |= position | {"day": str(reached), "number": max([self.position.get("number", 0), *numbers])}
        self.position |= {"target": self.target} if self.target else {}
        self.position["renames"] = {draft.name: name for draft, name in drafts.items()}
        for statement in ("delete from seen", "insert into seen select * from seeing", "delete from position"):
            self._database.execute(statement)
        self._database.execute("insert into position values (?)", [json.dumps(self.position)])
        self._database.commit()
        if self.is_remote:
            storage.put(self._desk / _POSITION, self._folder / _POSITION)
        self._rename()
        if is_last:
            self._move_watermark()

    def compact(self) -> None:
        """Saves the keys, and leaves no trace in the file of those that have gone."""
        self._database.commit()
        self._database.execute("vacuum")
        if self.is_remote:
            storage.put(self._desk / _POSITION, self._folder / _POSITION)

    def _move_watermark(self) -> None:
        """A build reads it before it lists the files, so it never counts on a file that it does not see."""
        (draft := self.draft()).write_text(self._started.isoformat(timespec="seconds"))
        if self.is_remote:
            storage.put(draft, self._folder / WATERMARK)
        else:
            _sync(draft)
            draft.replace(self._desk / WATERMARK)

    def _rename(self) -> None:
        renames, folder = self.position.get("renames", {}), self._folder
        for draft in sorted(renames.keys() & self._names(), key=renames.get):
            if self.is_remote:
                with storage.reaching(folder):
                    folder.fs.mv((folder / draft).path, (folder / renames[draft]).path)
                continue
            (file := self._desk / renames[draft]).parent.mkdir(exist_ok=True)
            (self._desk / draft).replace(file)
            _sync(file.parent)


@contextmanager
def landing_writer(folder: UPath, zone: ZoneInfo) -> Iterator[LandingWriter]:
    """For a folder in object storage, the drafts and the position are worked on in a temporary one."""
    try:
        with ExitStack() as stack:
            desk = Path(stack.enter_context(TemporaryDirectory()) if storage.is_remote(folder) else str(folder))
            desk.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(desk / ".ingest.lock").acquire(timeout=0))
            if storage.is_remote(folder) and (version := storage.objects_in(folder).get(_POSITION)):
                shutil.move(storage.fetched(folder / _POSITION, version), desk / _POSITION)
            writer = LandingWriter(folder, desk, stack.enter_context(closing(sqlite3.connect(desk / _POSITION))), zone)
            stack.callback(writer.discard_drafts)
            yield writer
    except Timeout:
        raise UserError(f"Another ingest is writing to {folder}. Try again when it ends.") from None
    except sqlite3.Error as error:
        raise UserError(f"Cannot use {folder / _POSITION}, which holds the position reached: {error}.") from None
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror or error}.") from None


def _sync(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def forget_keys(folder: UPath, zone: ZoneInfo, values: Mapping[int, Sequence[str]]) -> None:
    """Deletes the landed keys with one of these values, which are listed by the place of their column."""
    with landing_writer(folder, zone) as writer:
        for place, texts in values.items():
            writer.keys.forget(place, texts)
        writer.compact()
