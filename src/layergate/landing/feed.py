"""All that a build may know of landed files: a source's days, their checksums, and their rows.

Arrow and the readers are imported only when there are rows to read.
"""

from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from upath import UPath

from layergate import storage
from layergate.errors import UserError
from layergate.landing.deliveries import Delivery, FileRecord, Loading, deliveries
from layergate.landing.erasures import Erasure, ErasureKey, merged, read_erasures, write_erasures
from layergate.landing.folder import let_settle, list_files
from layergate.landing.problems import Loaded, Problem
from layergate.project.files import WATERMARK
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.text import digest
from layergate.warehouse.duck import DuckDB

__all__ = [
    "Delivery",
    "Erasure",
    "Feed",
    "FileRecord",
    "Loaded",
    "Loading",
    "Problem",
    "delivered_days",
    "placeholders",
    "revision",
]


@dataclass(frozen=True)
class Feed:
    project: Project
    source: Node
    deliveries: Mapping[date, Delivery]
    problems: Sequence[Problem]
    notes: Sequence[str]
    watermark: date | None
    """The day of the last complete ingest, as it stood before the files were listed."""
    erasures: Sequence[Erasure]

    @classmethod
    def scan(cls, project: Project, source: Node, loading: Loading, erased: Sequence[Erasure]) -> "Feed":
        """`erased` is what the warehouse has on record. The folder may have more."""
        watermark, found = watermark_day(project, source), deliveries(project.root, source, loading)
        return cls(project, source, *found, watermark, merged([*erased, *read_erasures(folder_of(project, source))]))

    @property
    def erased(self) -> str:
        """A digest of the erasures, or nothing if there are none."""
        hashes = sorted(one for erasure in self.erasures for each in erasure.hashes for one in each.exact)
        return digest(hashes) if hashes else ""

    def guard_erasures(self) -> None:
        """Raises without their key, and puts their record back in a folder that has lost it."""
        ErasureKey(self.source, self.erasures)
        with suppress(OSError, UserError):  # we may not write there
            if (folder := folder_of(self.project, self.source)).exists() and read_erasures(folder) != self.erasures:
                write_erasures(folder, self.erasures)

    def read(
        self, database: DuckDB, days: Set[date], day_column: str, progress: Callable[[str], None], *, stores_nul: bool
    ) -> Loaded:
        from layergate.landing.loader import Arrival, Loader, layout_of

        arrivals = [
            Arrival(file, day, rank, delivery.records[file.name].version)
            for day, delivery in self.deliveries.items()
            if day in days
            for rank, file in enumerate(delivery.files, start=len(delivery.records) - len(delivery.files))
        ]
        let_settle(arrival.file for arrival in arrivals if not self.watermark)  # an ingest's files appear whole
        layout, timezone = layout_of(database, self.source, day_column), self.project.config.timezone
        loaded = Loader(database, layout, day_column, timezone, stores_nul=stores_nul).load(arrivals, progress)
        if self.erasures:
            key = ErasureKey(self.source, self.erasures)
            is_erased = key.is_erased(database, self.source, loaded.table, self.erasures)
            loaded.table = database.create_temp_table(f"from {loaded.table} where not ({is_erased})")
        return loaded

    def misread_days(self, since: date) -> set[date]:
        """The days with a file that an earlier version loaded, and that now blocks or gives other rows."""
        old = [
            (day, file)
            for day, delivery in self.deliveries.items()
            for file in delivery.files
            if day >= since and file.name in delivery.read_earlier
        ]
        if not (old and self.source.files and self.source.files.format in ("csv", "xlsx", "jsonl")):
            return set()
        from layergate.landing.loader import read_differently

        return read_differently(self.source, old)


def folder_of(project: Project, source: Node) -> UPath:
    assert source.files
    return storage.located(project.root, source.files.folder)


def delivered_days(project: Project, source: Node) -> set[date]:
    """The days of the files that are ready, loaded or not, and the last day that an ingest has closed."""
    assert source.files
    try:
        files = list_files(project.root, source.files).files if project.reads_files else []
        watermark = watermark_day(project, source)
    except UserError:  # a folder that cannot be read has delivered nothing, and the build says what is wrong with it
        return set()
    return {file.day for file in files if file.day} | ({watermark - timedelta(1)} if watermark else set())


def revision(project: Project, source: Node) -> object:
    """It stays equal only while a build would find the same files and the same complete days."""
    assert source.files
    try:
        watermark, files = watermark_day(project, source), list_files(project.root, source.files).files
        return watermark, [(file.name, file.version()) for file in files]
    except (UserError, OSError) as error:
        return str(error)


def watermark_day(project: Project, source: Node) -> date | None:
    if not (source.ingest and source.files and project.reads_files):
        return None
    file = folder_of(project, source) / WATERMARK
    with storage.reaching(file), suppress(FileNotFoundError, NotADirectoryError, ValueError):
        return project.config.day_of(datetime.fromisoformat(file.read_text().strip()))
    return None


def placeholders() -> list[str]:
    """What Debezium writes in place of a value that it leaves out."""
    from layergate.landing.debezium import UNAVAILABLE
    from layergate.landing.members import as_text

    return as_text(UNAVAILABLE).to_pylist()
