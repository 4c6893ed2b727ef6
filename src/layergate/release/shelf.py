"""A product's release files: the one that dashboards read, and the last few."""

import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from layergate.engine.warehouse import Warehouse
from layergate.project.graph import Project
from layergate.project.nodes import Node, Product
from layergate.text import digest


def fingerprint(warehouse: Warehouse, tables: Mapping[str, Node]) -> str:
    parts = []
    for name, node in sorted(tables.items()):
        columns = warehouse.columns(node.in_sql)
        sums = warehouse.rows(f"select count(*), {warehouse.checksum(columns)} from {node.in_sql}")
        parts.append((name, columns.types, sums))
    return digest(*parts)


class Shelf:
    def __init__(self, project: Project, product: Product) -> None:
        folder = project.root / project.config.releases.folder
        self.current = folder / f"{product.name}.duckdb"
        self._kept = folder / ".kept" / product.name

    def kept(self, version: str) -> Path:
        return self._kept / f"{version}.duckdb"

    def write(self, warehouse: Warehouse, tables: Mapping[str, Node], version: str) -> None:
        """It is on record only once it is whole, so nothing reads what a killed build leaves."""
        self._kept.mkdir(parents=True, exist_ok=True)
        warehouse.export({name: node.in_sql for name, node in tables.items()}, self.kept(version))

    def swap_in(self, version: str) -> None:
        """A copy, so that a reader who opens it for writing cannot change the kept one."""
        draft = shutil.copyfile(self.kept(version), self._kept / "next")
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(self.current, draft)
        Path(f"{self.current}.wal").unlink(missing_ok=True)  # such a reader's log does not fit the new file
        draft.replace(self.current)

    def keep_only(self, versions: Collection[str]) -> None:
        for file in self._kept.glob("*.duckdb*"):
            if file.name.partition(".")[0] not in versions:
                file.unlink()
