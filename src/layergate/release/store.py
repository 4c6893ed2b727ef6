"""A product's release files: the one that dashboards read, and the last few."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from upath import UPath

from layergate import storage
from layergate.project.copies import is_temporary
from layergate.project.graph import Project
from layergate.project.nodes import Product
from layergate.release.permissions import restrict_to_readers_of
from layergate.text import digest
from layergate.warehouse.base import ForRules


def fingerprint(warehouse: ForRules, tables: Mapping[str, str]) -> str:
    """A digest of the tables' columns and rows. `tables` maps each name in the release to its SQL."""
    parts = []
    for name, source in sorted(tables.items()):
        columns = warehouse.columns(source)
        sums = warehouse.rows(f"select count(*), {warehouse.checksum(columns)} from {source}")
        parts.append((name, columns.types, sums))
    return digest(*parts)


class ReleaseStore:
    def __init__(self, project: Project, product: Product) -> None:
        self._root, self._place, self._name = project.root, project.config.releases.folder, product.name

    @cached_property
    def current(self) -> UPath:
        return storage.located(self._root, self._place) / f"{self._name}.duckdb"

    @cached_property
    def folder(self) -> UPath:
        return self.current.parent / ".kept" / self._name

    @property
    def is_remote(self) -> bool:
        return storage.is_remote(self.current)

    @property
    def is_temporary(self) -> bool:
        return not self.is_remote and is_temporary(Path(str(self.current)).resolve())

    def has(self, version: str) -> bool:
        return f"{version}.duckdb" in self._names()

    def kept(self, version: str) -> Path:
        return storage.fetched(self.folder / f"{version}.duckdb")

    def prepare(self) -> None:
        if not self.is_remote:
            self.folder.mkdir(parents=True, exist_ok=True)
            if self.current.exists():
                restrict_to_readers_of(storage.local_copy(self.current), storage.local_copy(self.folder))

    @contextmanager
    def writing(self, version: str) -> Iterator[Path]:
        """The ledger records a release only once its file is complete, so nothing reads what a killed build leaves."""
        self.prepare()
        yield (file := storage.local_copy(path := self.folder / f"{version}.duckdb"))
        if self.is_remote:
            storage.put(file, path)

    def versions(self) -> set[str]:
        return {name.partition(".")[0] for name in self._names()}

    def discard(self, version: str) -> None:
        for name in (name for name in self._names() if name.startswith(f"{version}.")):
            with storage.reaching(self.folder):
                (self.folder / name).unlink()

    def _names(self) -> list[str]:
        names = storage.objects_in(self.folder) if self.is_remote else [file.name for file in self.folder.glob("*")]
        return [name for name in names if ".duckdb" in name]
