"""`layergate ingest`. It needs no access to the warehouse, so it can run during a build."""

from collections.abc import Iterator, Sequence

from layergate.dbt.invoke import parse_project
from layergate.errors import Location, UserError, did_you_mean
from layergate.health import notices
from layergate.health.incidents import Desk
from layergate.health.problems import audience, problem
from layergate.ingest.haul import Haul
from layergate.ingest.pulling import pull
from layergate.landing.fields import Field, Layout
from layergate.ledger.ledger import Ledger
from layergate.project.config import load_config
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.project.place import Place
from layergate.text import count, some


def ingest_sources(place: Place, names: Sequence[str], *, full: bool) -> Iterator[tuple[Node, Haul | UserError]]:
    """A source that fails does not stop the others."""
    config = load_config(place.root, "alerts", "connections")
    project = parse_project(place, config).project
    sources = _chosen(project, names)
    with Ledger(place.root, config, place.target_name()) as ledger:
        desk = Desk(ledger, config)
        for source in sources:
            outcome: Haul | UserError
            problems, key = [], f"ingest:{source.id}"
            try:
                outcome = _pulled(project, source, desk, full)
            except UserError as error:
                outcome, who = error, audience(project, [source, *project.descendants(source)])
                problems.append(problem(key, "error", source.name, f"NOT INGESTED {source.name}", [str(error)], who))
            with ledger.lock.desk():
                desk.reconcile(problems, lambda incident, key=key: incident.key == key)  # type: ignore[misc]
                undelivered = desk.outbox.deliver()
            if isinstance(outcome, Haul):
                outcome.notes += undelivered
            yield source, outcome


def _chosen(project: Project, names: Sequence[str]) -> list[Node]:
    """Each name is a source's table, or a whole source."""
    declared = {node.name: node for node in project.nodes.values() if node.ingest}
    if not declared:
        raise UserError("No source has `meta.ingest`. Check its spelling, or add one with `layergate new --from`.")
    for name in (name for name in names if not any(f"{known}.".startswith(f"{name}.") for known in declared)):
        raise UserError(f"There is no source `{name}` with `meta.ingest`.{did_you_mean(name, declared)}")
    folders: dict[object, str] = {}
    for source in declared.values():
        assert source.ingest
        if not source.files:
            raise UserError(f"{source.name} needs `meta.files`, to say where its rows land.", Location(source.path))
        is_keyed = source.ingest.cursor or any(map(project.readers_by_key, project.children(source)))
        if source.ingest.table and is_keyed and not source.files.key:
            raise UserError(
                f"A row of {source.name} can land again, so its `files` need a `key`.", Location(source.path)
            )
        if (other := folders.setdefault((project.root / source.files.folder).resolve(), source.name)) != source.name:
            raise UserError(f"{other} and {source.name} are ingested into one folder. Give each its own.")
    return [
        node for known, node in declared.items() if not names or any(f"{known}.".startswith(f"{n}.") for n in names)
    ]


def _pulled(project: Project, source: Node, desk: Desk, full: bool) -> Haul:
    assert source.files and source.ingest
    notes = []

    def tell(changes: Sequence[str]) -> None:
        notices.tell_of_schema_change(desk.outbox, project, source, changes)
        notes.append(f"The table has changed: {some(changes, 20)}.")
        notes.append(f"In {source.path}, mark a dropped column `optional`, and declare so a new one that you want.")

    layout = Layout(source.files, [Field(column.name, reading=column.reading) for column in source.columns])
    haul = pull(
        project.root, project.config, f"layergate.{project.name}.{source.name}", source.ingest, layout, tell, full=full
    )
    if haul.set_aside:
        kept = some([f"{source.files.folder}/{name}" for name in haul.set_aside_files])
        notes.append(f"{count(haul.set_aside, 'malformed message')} set aside, in {kept}.")
        notices.tell_downstream(desk.outbox, project, source, f"SET ASIDE in the source {source.name}", notes[-1:])
    haul.notes += notes
    return haul
