"""Takes erased rows out of a product's kept releases, and out of the one that each destination holds."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from layergate import storage
from layergate.erasure import search
from layergate.erasure.receipt import Receipt, Rows
from layergate.erasure.tables import Edit, Finder
from layergate.erasure.traces import Traces
from layergate.erasure.wording import Needles
from layergate.errors import UserError
from layergate.landing.erasures import Erasure, ErasureKey
from layergate.ledger.ledger import Ledger
from layergate.project.graph import Project
from layergate.project.nodes import Product
from layergate.release.destination import ReleaseFile, release_file
from layergate.release.history import number_of
from layergate.release.releaser import Releaser
from layergate.release.store import ReleaseStore
from layergate.text import count
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import quote


@dataclass(frozen=True)
class Releases:
    project: Project
    product: Product
    traces: Traces
    key: ErasureKey
    erasure: Erasure

    @property
    def _store(self) -> ReleaseStore:
        return ReleaseStore(self.project, self.product)

    def erase(self, ledger: Ledger, receipt: Receipt, *, dry_run: bool) -> None:
        for version in sorted(self._store.versions()):
            with self._noting(receipt, f"The release {number_of(version)}"):
                with release_file(self._store.kept(version)) as release:
                    rows = sum((edit.count(release.database) for _, edit in self._edits(release)), Rows())
                if rows and not dry_run:
                    self._rewrite(version)
                receipt.add(f"kept releases of {self.product.name}", rows)
        for destination in () if dry_run else self.product.release_to:
            with self._noting(receipt, f"The destination {destination}"):
                if Releaser(self.project, ledger, self.product).deliver_again(destination):
                    receipt.notes.append(f"{self.product.name} at {destination} was replaced from its kept release.")

    def search(self, needles: Needles, ledger: Ledger, receipt: Receipt) -> None:
        made = ledger.releases.where(product=self.product.name)
        later = {each.version for each in made} - {e.version for e in made if e.released_at < self.erasure.decision.at}
        versions, nodes = sorted(self._store.versions()), {node.relation.name: node for node in self.traces.nodes}
        for version in versions:
            with (
                self._noting(receipt, f"The release {number_of(version)}"),
                release_file(self._store.kept(version)) as release,
            ):
                database, of = release.database, f"in the release {number_of(version)} of {self.product.name}"
                for name, edit in self._edits(release):
                    cure = f"Delete {release.path} to be sure."
                    quoting = self.traces.quoting(nodes[name], database.columns(quote(name)))
                    if edit.count(database) or (not edit.is_complete and nodes[name].id in self.traces.detailed):
                        receipt.unreached.append(f"{name}, {of}: {edit.obstacle}. {cure}")
                    elif quoting and not edit.is_complete and version not in later:
                        receipt.add_summary(f"{name}, {of}, is a summary, and stays", quoting, cure)
                for name in release.tables:
                    for column in search.in_table(database, database, quote(name), needles):
                        receipt.unreached.append(f"{name}.{column}, {of}, holds such a value. Delete {release.path}.")
        receipt.searched += [f"{count(len(versions), 'release')} of {self.product.name}"] if versions else []

    def _edits(self, release: ReleaseFile) -> Iterator[tuple[str, Edit]]:
        finder = Finder(release.database, release.database, self.traces, self.key)
        for node in (node for node in self.traces.nodes[1:] if node.relation.name in release.tables):
            yield node.relation.name, finder.edit(node, quote(node.relation.name), self.erasure)

    def _rewrite(self, version: str) -> None:
        """The rows that remain go to a new file, since deleting leaves the others' bytes in the old one."""
        with TemporaryDirectory() as folder, storage.replacing(self._store.folder / f"{version}.duckdb") as draft:
            copy = shutil.copyfile(self._store.kept(version), Path(folder, "release.duckdb"))
            with duckdb.connect(copy) as connection:
                names = [name for (name,) in connection.execute("show tables").fetchall()]
                release = ReleaseFile(copy, DuckDB(connection))
                for _, edit in self._edits(release):
                    edit.apply(release.database)
                release.database.export({name: quote(name) for name in names}, draft)

    @contextmanager
    def _noting(self, receipt: Receipt, place: str) -> Iterator[None]:
        try:
            yield
        except (UserError, OSError) as error:
            receipt.unreached.append(f"{place} of {self.product.name}. {error}")
