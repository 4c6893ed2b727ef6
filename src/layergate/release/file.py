"""The destination `file`: one DuckDB file for each product, which is replaced atomically."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from layergate import storage
from layergate.release.destination import Destination, ReleaseFile, Stamp, release_file
from layergate.release.permissions import copy_access
from layergate.release.store import ReleaseStore, fingerprint
from layergate.warehouse.sql import quote


class File(Destination):
    def __init__(self, store: ReleaseStore, names: Sequence[str]) -> None:
        super().__init__(names)
        self._store, self._stamp = store, store.folder / "stamp"

    def stamps(self) -> dict[str, Stamp | None]:
        if not self._store.current.exists():
            return {}
        words = self._stamp.read_text(encoding="utf-8", errors="replace").split() if self._stamp.exists() else []
        return dict.fromkeys(self.names, Stamp(*words[:2]) if words else None)

    def restamp(self, stamp: Stamp) -> None:
        self._store.prepare()
        draft = self._stamp.with_suffix(".next")
        draft.write_text(f"{stamp.run} {stamp.version}\n", encoding="utf-8")
        draft.replace(self._stamp)

    def holds(self, release: ReleaseFile, names: Sequence[str]) -> bool:
        tables = {name: quote(name) for name in release.tables}
        with release_file(storage.fetched(self._store.current)) as current:
            has_them = tables.keys() <= current.tables.keys()
            return has_them and fingerprint(current.database, tables) == fingerprint(release.database, tables)

    def replace_all(self, release: ReleaseFile, stamp: Stamp) -> None:
        """Publishes a copy, so that a reader who opens the file for writing cannot change the kept release."""
        current, draft = Path(str(self._store.current)), Path(str(self._store.folder), "next")
        self.restamp(Stamp(stamp.run))  # true of the old file and of the new, if the build is killed in between
        draft.unlink(missing_ok=True)
        shutil.copyfile(release.path, draft)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if current.exists():
            copy_access(current, draft)
        Path(f"{current}.wal").unlink(missing_ok=True)  # such a reader's log does not fit the new file
        draft.replace(current)
        self.restamp(stamp)


class RemoteFile(File):
    """In object storage, where each write is atomic, and the bucket's policy says who may read."""

    def stamps(self) -> dict[str, Stamp | None]:
        with storage.reaching(self._stamp):
            if self._stamp.name not in storage.objects_in(self._store.folder):
                return dict.fromkeys(self.names) if self._store.current.exists() else {}
            return super().stamps()

    def restamp(self, stamp: Stamp) -> None:
        with storage.reaching(self._stamp):
            self._stamp.write_text(f"{stamp.run} {stamp.version}\n", encoding="utf-8")

    def replace_all(self, release: ReleaseFile, stamp: Stamp) -> None:
        self.restamp(Stamp(stamp.run))
        storage.put(release.path, self._store.current)
        self.restamp(stamp)
