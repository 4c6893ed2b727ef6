"""`layergate ingest`. It reads no table of the warehouse, so it can run during a build."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import date
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from layergate.dbt.invoke import parse_project
from layergate.errors import Location, Unreachable, UserError, did_you_mean
from layergate.health import notices
from layergate.health.incidents import Incidents
from layergate.health.outage import stand_in
from layergate.health.problems import audience, problem
from layergate.ingest.fetching import fetch
from layergate.ingest.request import FetchRequest, FetchResult
from layergate.ingest.writer import forget_keys
from layergate.landing.erasures import ErasureKey, read_erasures
from layergate.landing.feed import folder_of
from layergate.landing.fields import Field, Layout
from layergate.landing.scrubbing import scrub_ingested
from layergate.ledger.database import LedgerError
from layergate.ledger.ledger import Ledger
from layergate.project.config import load_config
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.project.place import Place
from layergate.storage import located
from layergate.text import count, shown, some

NOTHING_NEW = "nothing new"


class Ingested(NamedTuple):
    source: Node
    outcome: FetchResult | UserError
    undelivered: Sequence[str]
    """A sentence for each alert that could not be sent."""

    @property
    def has_failed(self) -> bool:
        return isinstance(self.outcome, UserError)

    def text(self) -> str:
        result, notes = self.outcome, self.undelivered
        if isinstance(result, UserError):
            said = f"FAILED. {shown(result, 600)}"
        else:
            deletes = f" and {count(result.deletes, 'delete')}" if result.deletes else ""
            said = f"{count(result.rows, 'row')}{deletes} in {some(result.files)}" if result.files else NOTHING_NEW
            notes = [*result.notes, *notes]
        return "\n".join([f"{self.source.name}: {said}", *(f"  {shown(note, 600)}" for note in notes)])


def ingest_sources(place: Place, names: Sequence[str], *, full: bool, take_over: bool = False) -> Iterator[Ingested]:
    project = parse_project(place, load_config(place.root, "alerts")).project
    return ingest(place, project, _chosen(project, names), full=full, takes_over=take_over)


def ingest(place: Place, project: Project, sources: Sequence[Node], **asked: bool) -> Iterator[Ingested]:
    """A source that fails does not stop the others. `asked` are fields of `FetchRequest`."""
    config = project.config
    with ExitStack() as stack:
        try:
            ledger = stack.enter_context(Ledger.of(place, config))
            loaded = ledger.timeline.newest_days() if not ledger.database.is_absent() else {}
        except (LedgerError, Unreachable):  # the source's rows can land while the warehouse is down
            ledger, loaded = (
                stack.enter_context(stand_in(project, place.target_name())),
                dict.fromkeys(project.nodes, date.min),
            )
        incidents = Incidents(ledger, config)
        for source in sources:
            outcome: FetchResult | UserError
            problems, key = [], f"ingest:{source.id}"
            try:
                with ledger.locks.ingesting(source.name):
                    was_loaded = any(buffer.id in loaded for buffer in project.children(source))
                    outcome = _fetched(project, source, incidents, was_loaded=was_loaded, target=ledger.target, **asked)
            except UserError as error:
                outcome, who = error, audience(project, [source, *project.descendants(source)])
                problems.append(problem(key, "error", source.name, f"NOT INGESTED {source.name}", [str(error)], who))
            with ledger.locks.incidents():
                incidents.reconcile(problems, lambda incident, key=key: incident.key == key)  # type: ignore[misc]
                undelivered = incidents.outbox.deliver()
            yield Ingested(source, outcome, undelivered)


def _chosen(project: Project, names: Sequence[str]) -> list[Node]:
    """Each name is a source's table, or a whole source."""
    declared = {node.name: node for node in project.nodes.values() if node.ingest}
    if not declared:
        raise UserError("No source has `meta.ingest`. Check its spelling, or add one with `layergate new --from`.")
    for name in (name for name in names if not any(f"{known}.".startswith(f"{name}.") for known in declared)):
        raise UserError(f"There is no source `{name}` with `meta.ingest`.{did_you_mean(name, declared)}")
    return [
        node for known, node in declared.items() if not names or any(f"{known}.".startswith(f"{n}.") for n in names)
    ]


def _check_declaration(project: Project, source: Node) -> None:
    spec, files, where = source.ingest, source.files, Location(source.path)
    assert spec
    if not files:
        raise UserError(f"{source.name} needs `meta.files`, to say where its rows land.", where)
    is_keyed = spec.cursor or spec.deletes is False or any(map(project.readers_by_key, project.children(source)))
    if spec.table and is_keyed and not files.key:
        raise UserError(f"A row of {source.name} can land again, so its `files` need a `key`.", where)
    folder = located(project.root, files.folder).resolve()
    for other in project.nodes.values():
        is_shared = other.ingest and other.files and located(project.root, other.files.folder).resolve() == folder
        if is_shared and other.id != source.id:
            raise UserError(f"{other.name} and {source.name} are ingested into one folder. Give each its own.")


def _keyless_readers(project: Project, source: Node) -> list[str]:
    """The models that read the source's buffer, and neither look at `_change` nor pass it on to a keyed model."""
    return [
        reader.name
        for buffer in project.children(source)
        for reader in project.children(buffer)
        if not re.search(r"\b_change\b", reader.code) and reader.loads != "keys" and not project.readers_by_key(reader)
    ]


def _fetched(project: Project, source: Node, incidents: Incidents, **asked: Any) -> FetchResult:
    _check_declaration(project, source)
    assert source.files and source.ingest
    notes = []

    def on_schema_change(changes: Sequence[str]) -> None:
        notices.notify_schema_change(incidents.outbox, project, source, changes)
        notes.append(f"The table has changed: {some(changes, 20)}.")
        notes.append(f"In {source.path}, mark a dropped column `optional`. To load a new one, add it as `optional`.")

    layout = Layout(source.files, [Field(column.name, reading=column.reading) for column in source.columns])
    group = f"layergate.{project.name}.{source.name}"
    request = FetchRequest(
        source.ingest,
        layout,
        group,
        keyless_readers=_keyless_readers(project, source),
        on_schema_change=on_schema_change,
        **asked,
    )
    erasures = read_erasures(folder_of(project, source))
    key = ErasureKey(source, erasures) if erasures else None
    result = fetch(project.root, project.config, request)
    rows, keys = scrub_ingested(project, source, result.files, key, erasures) if key and result.files else (0, {})
    if any(keys.values()):
        forget_keys(folder_of(project, source), ZoneInfo(project.config.timezone), keys)
    if rows:
        notes.append(f"{count(rows, 'row')} of those that were erased came again. Delete them at the source too.")
    if result.set_aside:
        kept = some([f"{source.files.folder}/{name}" for name in result.set_aside_files])
        notes.append(f"{count(result.set_aside, 'malformed message')} set aside, in {kept}.")
        notices.notify_downstream(
            incidents.outbox, project, source, f"SET ASIDE in the source {source.name}", notes[-1:]
        )
    result.notes += notes
    return result
