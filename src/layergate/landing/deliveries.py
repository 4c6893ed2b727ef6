"""Compares a buffer's landed files, day by day, with the files that it has already loaded."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path

from layergate.errors import Location, UserError
from layergate.landing.folder import LandedFile, Listing, day_in, folder_values, list_files
from layergate.landing.problems import Problem
from layergate.project.nodes import Node
from layergate.storage import is_remote, located
from layergate.text import day_list, digest, some

FURTHEST_AHEAD = timedelta(366)
READER = 2
"""Raise it when a file that has not changed can block, or give other rows."""


@dataclass(frozen=True)
class FileRecord:
    version: str
    digest: str
    reader: int = 1

    @property
    def identity(self) -> tuple[str, str]:
        """The file's size, modification time and content. A rename keeps them all, and a new export does not."""
        return self.version.rpartition(":")[0], self.digest


Records = Mapping[str, FileRecord]


@dataclass(frozen=True)
class Loading:
    """What a buffer has loaded, and what is asked of its next build."""

    records: Mapping[date, Records]
    has_table: bool
    cutoff: date
    business_day: date
    full_refresh: bool = False
    is_asked_for: Callable[[date], bool] = lambda day: False


@dataclass(frozen=True)
class Delivery:
    """One day's files."""

    checksum: str | None
    """It is None if the day has never had a file."""
    records: Records
    """A record for each file that is present, and for each that is gone but whose rows stay."""
    files: Sequence[LandedFile] = ()
    """The files to read, which excludes duplicates of another file."""
    carried: Sequence[str] = ()
    """Files that are gone, and whose rows stay when the day is written again."""
    is_archived: bool = False
    problems: Sequence[Problem] = ()
    notes: Sequence[str] = ()
    """The notes and the problems are reported only by a build that writes this day."""
    read_earlier: Set[str] = frozenset()
    """The files that were loaded by an earlier `READER`."""

    @property
    def is_dated(self) -> bool:
        return any(map(day_in, self.records))


def deliveries(root: Path, source: Node, loading: Loading) -> tuple[dict[date, Delivery], list[Problem], list[str]]:
    """Also returns the problems and the notes that are about no one day."""
    assert source.files
    known, declaration, folder = loading.records, _declaration(source), located(root, source.files.folder)
    is_archived = source.ingest and known and not is_remote(folder) and not folder.exists()  # as in a new checkout
    listing = Listing() if is_archived else list_files(root, source.files)
    stays = {} if loading.full_refresh else _loaded_on_another_day(known)
    listing.files = [replace(file, day=stays.get(_plain(file.name), file.day)) for file in listing.files]
    by_day = _by_day(listing, known, loading.business_day, is_snapshot=source.files.snapshot)
    problems = [
        Problem(day, _where(source, by_day.pop(day)[0].name), "Its date is over a year ahead. Correct its name.")
        for day in [day for day in by_day if day > date.today() + FURTHEST_AHEAD]
    ]
    present = {day: {f.name: _read(f, known.get(day, {}).get(f.name)) for f in files} for day, files in by_day.items()}
    moved, loaded = _moved(known, present), known if loading.has_table else {}
    remaining = {day: {n: f for n, f in records.items() if n not in moved} for day, records in loaded.items()}
    found, notes = {}, _skipped_files(listing, present, known, loading.cutoff)
    if staying := [file.name for file in listing.files if _plain(file.name) in stays]:
        notes.append(
            f"These files keep the day on which an earlier layergate loaded them: {some(staying, 2)}. To move them to "
            f"the day of their folders: dbt build --full-refresh -s source:{source.name}+"
        )
    for day in _every_day([*present, *(day for day, records in remaining.items() if records)]):
        was, now = remaining.get(day, {}), present.get(day, {})
        replaces_all = bool(now) and source.files.snapshot and not any(map(day_in, was))
        replaces_all |= _loads_in_full(source) and bool(now.keys() - was.keys())
        gone = {} if replaces_all else _missing_files(was, now)
        found[day] = delivery = _delivery(source, day, by_day.get(day, []), was, now, gone, declaration, loading)
        if delivery.is_archived and now and day >= loading.cutoff and not loading.full_refresh:
            notes.append(f"{some(list(gone))} is gone, but its rows stay. To drop them: layergate build --date {day}")
    return found, problems, notes


def _loads_in_full(source: Node) -> bool:
    """Whether a second load of a day takes the place of the first, even if that was written to another checkout."""
    ingest = source.ingest
    return bool(ingest and ingest.table and not ingest.cursor and ingest.deletes is not False)


def _delivery(
    source: Node,
    day: date,
    files: Sequence[LandedFile],
    was: Records,
    now: Records,
    gone: Records,
    declaration: str,
    loading: Loading,
) -> Delivery:
    """Works out one day's delivery.

    Archiving a file deletes no rows. But a dated file that is gone may have been replaced by a new one, and only the
    user can say so.
    """
    doubtful = [name for name in gone if day_in(name) and not source.ingest]  # other files only add to one another
    if loading.is_asked_for(day) and now and not loading.full_refresh:
        gone, doubtful = {name: record for name, record in gone.items() if name not in doubtful}, []
    has_news = any(name not in was or was[name].digest != record.digest for name, record in now.items())
    text = (
        f"This file was loaded and is gone, and other files of {day} are new or changed. Put it back to keep "
        f"its rows, or replace the day with the files that are there: layergate build --date {day}"
    )
    originals = {_content(file.name, now[file.name]): file for file in sorted(files, key=lambda file: -len(file.name))}
    copies = [file.name for file in files if file not in originals.values()]
    records = {**gone, **now}
    if len(originals) > len({digest for digest, _ in originals}):  # up to 0.3.0, one was taken for a copy of the other
        declaration += " with equal files from different folders"
    return Delivery(
        digest(declaration, sorted((name, record.digest) for name, record in records.items())) if records else None,
        records,
        [file for file in files if file in originals.values()],
        list(gone),
        is_archived=bool(gone) and (not now or loading.full_refresh or (bool(doubtful) and not has_news)),
        problems=[Problem(day, _where(source, name), text) for name in doubtful],
        notes=[f"Not read, being a copy of another file of {day}: {some(copies)}."] if copies else [],
        read_earlier={name for name, record in was.items() if record.reader < READER},
    )


def _where(source: Node, name: str) -> Location:
    assert source.files
    return Location(f"{source.files.folder}/{name}")


def _declaration(source: Node) -> str:
    """Digests the settings that affect how files are read. When it changes, every day is read again."""
    assert source.files
    reading = source.files.model_dump(exclude={"folder", "pattern", "done_marker", "ended"}, exclude_defaults=True)
    return digest(reading, [(c.name, c.type, c.reading.model_dump(exclude_defaults=True)) for c in source.columns])


def _every_day(loaded: list[date]) -> list[date]:
    """A day without a file between two that have one counts as a day with no rows."""
    return [min(loaded) + timedelta(n) for n in range((max(loaded) - min(loaded)).days + 1)] if loaded else []


def _by_day(
    listing: Listing, known: Mapping[date, Records], business_day: date, *, is_snapshot: bool
) -> dict[date, list[LandedFile]]:
    loaded = [(n, f, day) for day, records in known.items() for n, f in records.items() if not day_in(n)]
    by_name, by_identity = {_plain(name): day for name, _, day in loaded}, {f.identity: day for _, f, day in loaded}
    names = {file.name for file in listing.files}
    files = [
        f for f in listing.files if f.name == _plain(f.name) or _plain(f.name) not in names
    ]  # not `gzip -k`'s copy
    undated = [file for file in files if not file.day]
    if is_snapshot:
        days = dict.fromkeys(undated, _snapshot_day(undated, loaded, business_day))
    else:
        days = {
            f: by_name.get(_plain(f.name)) or by_identity.get(_read(f, None).identity, business_day) for f in undated
        }
    by_day = defaultdict(list)
    for file in files:
        by_day[file.day or days[file]].append(file)
    return dict(by_day)


def _loaded_on_another_day(known: Mapping[date, Records]) -> dict[str, date]:
    """Finds the files that were loaded under a day other than the one in their path.

    Up to 0.3.0, `year=/month=/day=` folders gave no day. Those files keep their day until the user asks for a full
    refresh.
    """
    return {_plain(n): day for day, records in known.items() for n in records if day_in(n) not in (None, day)}


def _snapshot_day(files: Sequence[LandedFile], loaded: Sequence[tuple[str, FileRecord, date]], today: date) -> date:
    """Returns the day of a snapshot's undated files. If any of them has changed, they all count as a new delivery."""
    last = max((day for _, _, day in loaded), default=today)
    records = {name: record for name, record, day in loaded if day == last}
    digests = {_read(file, records.get(file.name)).digest for file in files}
    return last if digests == {record.digest for record in records.values()} else max(last, today)


def _moved(known: Mapping[date, Records], present: Mapping[date, Records]) -> set[str]:
    """Loaded files that were renamed into another day. Their old day loses their rows."""
    days = {name: day for day, records in present.items() for name in records}
    new = {f.identity for day, records in present.items() for n, f in records.items() if n not in known.get(day, {})}
    return {
        n
        for day, records in known.items()
        for n, f in records.items()
        if (n not in days and f.identity in new) or day != days.get(n, day) == day_in(n)
    }


def _plain(name: str) -> str:
    """Drops `.gz` from a name, because a file that is compressed in place is still the same file."""
    return name.removesuffix(".gz")


def _read(file: LandedFile, known: FileRecord | None) -> FileRecord:
    """Returns a file's record. Its content is digested again only if its size or dates have changed."""
    try:
        version = file.version()
        return FileRecord(version, known.digest if known and known.version == version else file.digest(), READER)
    except OSError as error:
        raise UserError(f"Cannot read {file.path}: {error.strerror}.") from None


def _content(name: str, record: FileRecord) -> tuple[str, frozenset[tuple[str, str | None]]]:
    """Identifies a file's rows. Equal files under `shop=1/` and `shop=2/` hold different rows."""
    return record.digest, frozenset(folder_values(name).items())


def _missing_files(was: Records, now: Records) -> Records:
    """Loaded files that are no longer there, under any name."""
    names, contents = {_plain(name) for name in now}, {_content(*file) for file in now.items()}
    return {n: record for n, record in was.items() if _plain(n) not in names and _content(n, record) not in contents}


def _skipped_files(
    listing: Listing, present: Mapping[date, Records], known: Mapping[date, Records], cutoff: date
) -> list[str]:
    def digests(records: Records) -> set[str]:
        return {record.digest for record in records.values()}

    notes = []
    if known and not (listing.files or listing.waiting):
        notes.append("The folder holds no file. The rows that were loaded from it stay.")
    if listing.ignored:
        notes.append(f"Not read, for their extension: {some(listing.ignored)}. Set `pattern` to choose files.")
    if days := [file.day for file in listing.waiting if file.day]:
        notes.append(f"Waiting for the done marker of {day_list(days)}.")
    if undated := [file.name for file in listing.waiting if not file.day]:
        notes.append(f"Waiting for a done marker beside {some(undated)}.")
    if expired := [day for day, now in present.items() if day < cutoff and digests(now) - digests(known.get(day, {}))]:
        notes.append(f"The files of {day_list(expired)} are not loaded: those days are past the lifecycle.")
    return notes
