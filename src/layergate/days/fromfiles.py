"""The days that a buffer model owes: those whose landed files are new or changed."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import date, timedelta

from layergate.days.book import NO_ROWS, Book, DayRecord, FileRecord
from layergate.days.plan import DayPlan, Request, lost_history
from layergate.engine.warehouse import Warehouse
from layergate.errors import Location, UserError
from layergate.landing.folder import LandedFile, Listing, day_in, list_files
from layergate.landing.problems import Problem
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.text import day_list, digest, some

FURTHEST_AHEAD = timedelta(366)


def plan_from_files(warehouse: Warehouse, project: Project, node: Node, source: Node, request: Request) -> DayPlan:
    assert source.files
    book, exists = Book(warehouse, node), warehouse.exists(node.relation)
    held, horizon, window = book.days(), book.horizon(), request.window
    plan = DayPlan(anew=request.full_refresh or not exists)
    listing = list_files(project.root, source.files)
    by_day = _by_day(listing, held, request.business_day)
    for day in [day for day in by_day if day > date.today() + FURTHEST_AHEAD]:
        where = Location(f"{source.files.folder}/{by_day.pop(day)[0].name}")
        plan.problems.append(Problem(day, where, "Its date is over a year ahead. Correct its name."))
    declaration = _declaration(source)
    present = {day: _record(files, held.get(day), declaration) for day, files in by_day.items()}
    _note_skipped_files(
        plan, listing, [day for day, now in present.items() if day < horizon and _is_new(now, held.get(day))]
    )
    if not exists and by_day and any(day < min(by_day) and record.files for day, record in held.items()):
        plan.starts_at = horizon = max(horizon, min(by_day))

    waiting, moved = {file.day for file in listing.waiting}, _moved(held, present)
    loaded = [day for day in [*by_day, *held] if day in by_day or held[day].files]
    unbuildable = []
    for day in (day for day in _every_day(loaded) if day >= horizon):
        was, now = held.get(day) if exists else None, present.get(day, DayRecord(NO_ROWS))
        gone = [name for name in _gone(was, now) if name not in moved]
        has_rows = was is not None and was.stamp != NO_ROWS
        is_chosen = window is None or day in window
        is_forced = plan.anew or (window is not None and is_chosen)
        if plan.anew and has_rows and (gone or not is_chosen):
            unbuildable.append(day)
        elif not is_chosen or (day in waiting and was):
            continue
        elif gone and not now.files:  # archived, which deletes nothing
            unbuildable += [day] if is_forced and has_rows else []
        elif was and not is_forced and (was.inputs == now.inputs or (gone and _only_lost_files(was, now, declaration))):
            _leave(plan, day, was, now, [name for name in gone if _may_be_replaced(source, name)])
        else:
            kept = [name for name in gone if not (is_forced and _may_be_replaced(source, name))]
            _owe(plan, source, day, by_day.get(day, []), was, now, kept)
    if unbuildable:
        why = f"the files of {day_list(unbuildable)} are gone"
        why += " or outside the days asked for" if plan.anew and window else ""
        raise UserError(lost_history(node.name, f"{why} (to empty a day, land its file again with no rows)"))
    if window and not plan.owed:
        is_expired = (window.last or date.max) < horizon
        plan.notes.append(
            "The days asked for have expired." if is_expired else "No file belongs to the days asked for."
        )
    return plan


def _declaration(source: Node) -> str:
    """Changes with anything that makes the same files read differently, and then every day is owed again."""
    assert source.files
    reading = source.files.model_dump(exclude={"folder", "pattern", "done_marker", "ended"}, exclude_defaults=True)
    return digest(reading, [(c.name, c.type, c.reading.model_dump(exclude_defaults=True)) for c in source.columns])


def _every_day(loaded: list[date]) -> list[date]:
    """A day without a file between two that have one counts as a day with no rows."""
    return [min(loaded) + timedelta(n) for n in range((max(loaded) - min(loaded)).days + 1)] if loaded else []


def _is_new(now: DayRecord, was: DayRecord | None) -> bool:
    return not {f.digest for f in now.files.values()} <= {f.digest for f in (was.files.values() if was else ())}


def _by_day(listing: Listing, held: Mapping[date, DayRecord], business_day: date) -> dict[date, list[LandedFile]]:
    undated = [(name, f, day) for day, record in held.items() for name, f in record.files.items() if not day_in(name)]
    by_name, by_identity = {_plain(name): day for name, _, day in undated}, {f.identity: day for _, f, day in undated}
    names = {file.name for file in listing.files}
    by_day = defaultdict(list)
    for file in listing.files:
        if file.name == _plain(file.name) or _plain(file.name) not in names:  # else it is the copy from `gzip -k`
            known = file.day or by_name.get(_plain(file.name))
            by_day[known or by_identity.get(_read(file, None).identity, business_day)].append(file)
    return dict(by_day)


def _moved(held: Mapping[date, DayRecord], present: Mapping[date, DayRecord]) -> set[str]:
    """Loaded files that were renamed into another day. Their old day loses their rows."""
    names = {name for record in present.values() for name in record.files}
    new = {
        f.identity
        for day, r in present.items()
        for name, f in r.files.items()
        if day not in held or name not in held[day].files
    }
    return {
        name for record in held.values() for name, f in record.files.items() if name not in names and f.identity in new
    }


def _plain(name: str) -> str:
    """A file that is compressed where it lies is still the same file."""
    return name.removesuffix(".gz")


def _record(files: list[LandedFile], was: DayRecord | None, declaration: str) -> DayRecord:
    records = {file.name: _read(file, was.files.get(file.name) if was else None) for file in files}
    return DayRecord(_inputs(records, declaration), files=records)


def _read(file: LandedFile, known: FileRecord | None) -> FileRecord:
    """Only a file whose size or dates have changed is read, for its digest."""
    try:
        version = file.version()
        return known if known and known.version == version else FileRecord(version, file.digest())
    except OSError as error:
        raise UserError(f"Cannot read {file.path}: {error.strerror}.") from None


def _inputs(records: Mapping[str, FileRecord], declaration: str) -> str:
    return (
        digest(declaration, sorted((name, record.digest) for name, record in records.items())) if records else NO_ROWS
    )


def _gone(was: DayRecord | None, now: DayRecord) -> list[str]:
    """Loaded files that are no longer there, under any name."""
    names, digests = {_plain(name) for name in now.files}, {record.digest for record in now.files.values()}
    return [
        n for n, record in (was.files if was else {}).items() if _plain(n) not in names and record.digest not in digests
    ]


def _may_be_replaced(source: Node, name: str) -> bool:
    """By another file of its day. Undated files, and those of `ingest`, only ever add to one another."""
    return day_in(name) is not None and not source.ingest


def _only_lost_files(was: DayRecord, now: DayRecord, declaration: str) -> bool:
    return was.inputs == _inputs({**was.files, **now.files}, declaration)


def _leave(plan: DayPlan, day: date, was: DayRecord, now: DayRecord, gone: list[str]) -> None:
    if (files := {**was.files, **now.files}) != was.files:
        plan.touched[day] = replace(was, files=files)
    if gone:
        plan.notes.append(f"{some(gone)} is gone, but its rows stay. To drop them: layergate build --date {day}")


def _owe(
    plan: DayPlan,
    source: Node,
    day: date,
    files: list[LandedFile],
    was: DayRecord | None,
    now: DayRecord,
    gone: list[str],
) -> None:
    assert source.files
    declaration = _declaration(source)
    for name in gone:
        if _may_be_replaced(source, name):  # which looks like a late addition, and a wrong guess loses or doubles rows
            text = (
                f"This file was loaded and is gone, and other files of {day} are new or changed. Put it back to keep "
                f"its rows, or replace the day with the files that are there: layergate build --date {day}"
            )
            plan.problems.append(Problem(day, Location(f"{source.files.folder}/{name}"), text))
    plan.carried += gone
    originals = {now.files[file.name].digest: file for file in sorted(files, key=lambda file: -len(file.name))}
    plan.files[day] = [file for file in files if file in originals.values()]
    if copies := [file.name for file in files if file not in plan.files[day]]:
        plan.notes.append(f"Not read, being a copy of another file of {day}: {some(copies)}.")
    records = {name: was.files[name] for name in gone if was} | dict(now.files)
    plan.owed[day] = DayRecord(_inputs(records, declaration), files=records)
    if was and was.stamp != NO_ROWS:
        plan.rewritten.add(day)


def _note_skipped_files(plan: DayPlan, listing: Listing, expired: list[date]) -> None:
    if listing.ignored:
        plan.notes.append(f"Not read, for their extension: {some(listing.ignored)}. Set `pattern` to choose files.")
    if days := [file.day for file in listing.waiting if file.day]:
        plan.notes.append(f"Waiting for the done marker of {day_list(days)}.")
    if undated := [file.name for file in listing.waiting if not file.day]:
        plan.notes.append(f"Waiting for a done marker beside {some(undated)}.")
    if expired:
        plan.notes.append(f"The files of {day_list(expired)} are not loaded: those days are past the lifecycle.")
