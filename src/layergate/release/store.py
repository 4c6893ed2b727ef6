"""A product's release files: the one that dashboards read, and the last few."""

from collections.abc import Mapping
from pathlib import Path

from layergate.project.graph import Project
from layergate.project.nodes import Product
from layergate.release.permissions import restrict_to_readers_of
from layergate.text import digest
from layergate.warehouse.base import ENCODING, Warehouse
from layergate.warehouse.downloads import export


def fingerprint(warehouse: Warehouse, tables: Mapping[str, str], encoding: int = ENCODING) -> str:
    """A digest of the tables' columns and rows. `tables` maps each name in the release to its SQL."""
    parts = []
    for name, source in sorted(tables.items()):
        columns = warehouse.columns(source)
        sums = warehouse.rows(f"select count(*), {warehouse.checksum(columns, encoding)} from {source}")
        parts.append((name, columns.types, sums))
    return digest(*parts)


class ReleaseStore:
    def __init__(self, project: Project, product: Product) -> None:
        releases = project.root / project.config.releases.folder
        self.current = releases / f"{product.name}.duckdb"
        self.folder = releases / ".kept" / product.name

    def kept(self, version: str) -> Path:
        return self.folder / f"{version}.duckdb"

    def prepare(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.current.exists():
            restrict_to_readers_of(self.current, self.folder)

    def write(self, warehouse: Warehouse, tables: Mapping[str, str], version: str) -> None:
        """The ledger records a release only once its file is complete, so nothing reads what a killed build leaves."""
        self.prepare()
        export(warehouse, tables, self.kept(version))

    def versions(self) -> set[str]:
        return {file.name.partition(".")[0] for file in self.folder.glob("*.duckdb*")}

    def discard(self, version: str) -> None:
        for file in self.folder.glob(f"{version}.duckdb*"):
            file.unlink()
