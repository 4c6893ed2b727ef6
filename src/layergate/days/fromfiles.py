"""The days that a buffer model owes: those whose landed files are new or changed."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import date, timedelta

from layergate.days.book import NO_ROWS, Book, DayRecord, FileRecord
from layergate.days.plan import DayPlan, Request, digest, lost_history
from layergate.engine.warehouse import Warehouse
from layergate.errors import Location, UserError
from layergate.landing.folder import LandedFile, Listing, day_in, list_files
from layergate.landing.problems import Problem
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.text import day_list, some


def plan_from_files(warehouse: Warehouse, project: Project, node: Node, source: Node, request: Request) -> DayPlan:
    assert source.files
    book, exists = Book(warehouse, node), warehouse.exists(node.relation)
    held, horizon = book.days(), book.horizon()
    plan = DayPlan(anew=request.full_refresh or not exists)
    listing = list_files(project.root, source.files)
    by_day = _by_day(listing, held, request.business_day)
    _note_skipped_files(
        plan, listing, [day for day in by_day if day < horizon and by_day[day] and not _has_files(held, day)]
    )
    declaration = _declaration(source)

    window, waiting = request.window, {file.day for file in listing.waiting}
    loaded = [day for day in [*by_day, *held] if day in by_day or held[day].files]
    days = _every_day(min(loaded), max(loaded)) if loaded else []
    unbuildable = []
    for day in (day for day in days if day >= horizon):
        was = held.get(day) if exists else None
        files = by_day.get(day, [])
        now = _record(files, was, declaration)
        gone = _gone(was, now)
        is_chosen = window is None or day in window
        is_forced = plan.anew or (window is not None and is_chosen)
        if plan.anew and was and was.stamp != NO_ROWS and (gone or not is_chosen):
            unbuildable.append(day)
        elif not is_chosen or (day in waiting and was):
            continue
        elif gone and not files:  # archived, which deletes nothing
            unbuildable += [day] if is_forced and was and was.stamp != NO_ROWS else []
        elif was and not is_forced and (was.inputs == now.inputs or (gone and _only_lost_files(was, now, declaration))):
            _leave(plan, day, was, now, gone)
        else:
            _owe(plan, source, day, files, was, now, [name for name in gone if not (is_forced and day_in(name))])
    if unbuildable:
        raise UserError(lost_history(node.name, f"the files of {day_list(unbuildable)} are gone or were not asked for"))
    if window and not plan.owed:
        plan.notes.append(
            "No file has landed for the days asked for."
            if (window.last or date.max) >= horizon
            else "The days asked for have expired."
        )
    return plan


def _declaration(source: Node) -> str:
    """Changes with anything that makes the same files read differently, and then every day is owed again."""
    assert source.files
    reading = source.files.model_dump(exclude={"folder", "pattern", "done_marker"}, exclude_defaults=True)
    return digest(reading, [(c.name, c.type, c.reading.model_dump(exclude_defaults=True)) for c in source.columns])


def _every_day(first: date, last: date) -> list[date]:
    """A day without a file between two that have one counts as a day with no rows."""
    return [first + timedelta(offset) for offset in range((last - first).days + 1)]


def _has_files(held: Mapping[date, DayRecord], day: date) -> bool:
    return day in held and bool(held[day].files)


def _by_day(listing: Listing, held: Mapping[date, DayRecord], business_day: date) -> dict[date, list[LandedFile]]:
    first_loaded = {_plain(name): day for day, record in held.items() for name in record.files}
    by_day = defaultdict(list)
    for file in listing.files:
        by_day[file.day or first_loaded.get(_plain(file.name), business_day)].append(file)
    return dict(by_day)


def _plain(name: str) -> str:
    """A file that is compressed where it lies is still the same file."""
    return name.removesuffix(".gz")


def _record(files: list[LandedFile], was: DayRecord | None, declaration: str) -> DayRecord:
    """Only a file whose size or dates have changed is read, for its digest."""
    records = {}
    for file in files:
        known = was.files.get(file.name) if was else None
        try:
            version = file.version()
            records[file.name] = known if known and known.version == version else FileRecord(version, file.digest())
        except OSError as error:
            raise UserError(f"Cannot read {file.path}: {error.strerror}.") from None
    return DayRecord(_inputs(records, declaration), files=records)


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


def _only_lost_files(was: DayRecord, now: DayRecord, declaration: str) -> bool:
    return was.inputs == _inputs({**was.files, **now.files}, declaration)


def _leave(plan: DayPlan, day: date, was: DayRecord, now: DayRecord, gone: list[str]) -> None:
    if (files := {**was.files, **now.files}) != was.files:
        plan.touched[day] = replace(was, files=files)
    if dated := [name for name in gone if day_in(name)]:
        plan.notes.append(f"{some(dated)} is gone, but its rows stay. To drop them: layergate build --date {day}")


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
        if day_in(name):  # a replacement and a late addition look alike, and a wrong guess loses or doubles rows
            text = (
                f"This file was loaded and is gone, and other files of {day} are new or changed. Put it back to keep "
                f"its rows, or replace the day with the files that are there: layergate build --date {day}"
            )
            plan.problems.append(Problem(day, Location(f"{source.files.folder}/{name}"), text))
    plan.carried += gone
    plan.files[day] = files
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
