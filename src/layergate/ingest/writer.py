"""A landing folder that `ingest` writes to. A file and the position that it reaches appear together or not at all.

Files are written under hidden names. One SQLite commit records the new position and the names to give them, and they
are renamed. After a kill, the next run finishes the renames that were committed, and deletes the other drafts.
"""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import date
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout

from layergate.errors import UserError
from layergate.ingest.keys import LandedKeys
from layergate.landing.folder import LandedFile, day_in, list_files
from layergate.project.files import Files

_DRAFT = ".draft-"
_MIGRATIONS = (
    """create table if not exists position (json text);
    create table if not exists seen (digest blob primary key, times integer) without rowid;""",
    "create table keys (key text primary key, is_purged integer) without rowid;",
)
"""SQLite's `user_version` counts those that are applied. layergate 0.2.0 made the first tables, and left it at 0."""


class LandingWriter:
    def __init__(self, folder: Path, database: sqlite3.Connection, business_day: date) -> None:
        self._folder, self._database = folder, database
        self._migrate()
        database.execute("create temp table seeing (digest blob primary key, times integer) without rowid")
        self.keys = LandedKeys(database)
        [(stored,)] = database.execute("select json from position").fetchall() or [("{}",)]
        self.position: dict[str, Any] = json.loads(stored)
        self._rename()
        self.discard_drafts()
        landed = [day for path in folder.iterdir() if (day := day_in(path.name))]
        self.has_files = bool(landed)
        last = date.fromisoformat(self.position.get("day", str(date.min)))
        self.day = max(business_day, last, *landed)
        """The day of new files.

        It is never before an earlier file's, as changes are applied in the order of their days.
        """

    def _migrate(self) -> None:
        [(applied,)] = self._database.execute("pragma user_version")
        if applied > len(_MIGRATIONS):
            raise UserError(f"A newer layergate has written to {self._folder}. Upgrade this one.")
        for version, script in enumerate(_MIGRATIONS[applied:], applied + 1):
            self._database.executescript(f"begin; {script} pragma user_version = {version}; commit;")

    def landed_files(self, spec: Files) -> list[LandedFile]:
        """The landed files, oldest first. A file and its compressed copy count as one."""
        files = list_files(self._folder, spec.model_copy(update={"folder": "."})).files
        return list({file.name.removesuffix(".gz"): file for file in files}.values())

    def discard_drafts(self) -> None:
        """Deletes the draft files, except those that are committed and wait to be renamed."""
        for draft in self._folder.glob(f"{_DRAFT}*"):
            if draft.name not in self.position.get("renames", {}):
                draft.unlink()

    def draft(self) -> Path:
        return self._folder / f"{_DRAFT}{uuid4().hex}"

    def next_name(self, extension: str) -> str:
        taken = [
            int(file.stem.lstrip("_"))
            for file in self._folder.glob(f"{self.day}/*")
            if file.stem.lstrip("_").isdecimal()
        ]
        return f"{self.day}/{max([self.position.get('number', 0), *taken]) + 1:06}.{extension}"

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

    def land(self, drafts: Mapping[Path, str], **position: Any) -> None:
        for draft in drafts:
            _sync(draft)
        _sync(self._folder)
        numbers = [int(Path(name).stem.lstrip("_")) for name in drafts.values()]
        self.position |= position | {"day": str(self.day), "number": max([self.position.get("number", 0), *numbers])}
        self.position["renames"] = {draft.name: name for draft, name in drafts.items()}
        for statement in ("delete from seen", "insert into seen select * from seeing", "delete from position"):
            self._database.execute(statement)
        self._database.execute("insert into position values (?)", [json.dumps(self.position)])
        self._database.commit()
        self._rename()

    def _rename(self) -> None:
        for draft, name in self.position.get("renames", {}).items():
            if (self._folder / draft).exists():
                (self._folder / name).parent.mkdir(exist_ok=True)
                (self._folder / draft).replace(self._folder / name)
                _sync((self._folder / name).parent)


@contextmanager
def landing_writer(folder: Path, business_day: date) -> Iterator[LandingWriter]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (
            FileLock(folder / ".ingest.lock").acquire(timeout=0),
            closing(sqlite3.connect(folder / ".ingest.db")) as db,
        ):
            writer = LandingWriter(folder, db, business_day)
            try:
                yield writer
            finally:
                writer.discard_drafts()
    except Timeout:
        raise UserError(f"Another ingest is writing to {folder}. Try again when it ends.") from None
    except sqlite3.Error as error:
        raise UserError(f"Cannot use {folder / '.ingest.db'}, which holds the position reached: {error}.") from None
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror or error}.") from None


def _sync(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
