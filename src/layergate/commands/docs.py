"""`layergate docs`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from layergate.dbt.compiled_sql import compiled_sql
from layergate.dbt.connection import read_only_warehouse
from layergate.dbt.invoke import parse_project
from layergate.dbt.parsed import Parsed
from layergate.errors import UserError
from layergate.gate.disclosure import Disclosure, disclosure
from layergate.gate.quarantine import QUARANTINE
from layergate.ledger.ledger import Ledger
from layergate.lineage.models import Lineage
from layergate.memory import building_up
from layergate.project.config import STATE_DIR, load_config
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.project.pii import Withheld
from layergate.project.place import Place
from layergate.review.reviewer import review
from layergate.rules.quarantined import Quarantined, read_quarantine
from layergate.rules.rule import Suite
from layergate.rules.suites.loading import load_suites
from layergate.site.editor import Editor
from layergate.site.overview import Site
from layergate.site.pages import write_site
from layergate.site.profiles import sketches
from layergate.site.record import Record, read_record
from layergate.warehouse.base import QueryError, Warehouse


def site_folder(root: Path) -> Path:
    return root / "target" / "site"


def profiles_file(project: Project, target: str) -> Path:
    return project.root / STATE_DIR / f"{quote(target, safe='')}.profiles.json"


@building_up()
def write_docs(place: Place, editable_in: Path | None = None) -> Path:
    config = load_config(place.root)
    parsed = parse_project(place, config)
    project, findings = parsed.project, defaultdict(list)
    with parsed.compiling() as sql_of:
        lineage = Lineage(project, sql_of, load_suites(project))
        for finding in review(lineage).findings:
            findings[finding.model].append(finding)
        for node in project.nodes.values():  # while dbt can still compile
            lineage.as_input(node)
            parsed.privacy.withheld(node)
        compiled = compiled_sql(parsed)
    with Ledger.of(place, config) as ledger:
        record = read_record(project, lineage.suites, ledger)
        with _reading(ledger) as warehouse:
            quarantines = _quarantines(parsed, lineage.suites, record, warehouse)
            wanted = _to_profile(parsed, lineage.suites, record) if record.run and project.runs_rules else []
            file = profiles_file(project, record.target)
            profiles = sketches(file, wanted, warehouse, with_hints=editable_in is not None) if wanted else {}
    site = Site(
        project,
        record,
        lineage,
        dict(findings),
        profiles,
        parsed.privacy.withheld,
        compiled,
        quarantines,
        parsed.audit_table,
        ["--target", place.target] if place.target else [],
        is_editable=editable_in is not None,
    )
    return write_site(site, editable_in or site_folder(place.root))


@contextmanager
def _reading(ledger: Ledger) -> Iterator[Callable[[], Warehouse | None]]:
    """Opens the warehouse when it is first asked for, and gives None while a build needs it."""
    with ExitStack() as stack:

        @cache
        def opened() -> Warehouse | None:
            stack.enter_context(ledger.locks.reading())
            return None if ledger.locks.is_building() else stack.enter_context(read_only_warehouse())

        yield lambda: None if ledger.locks.is_building() else opened()


def _quarantines(
    parsed: Parsed, suites: Mapping[str, Suite], record: Record, warehouse: Callable[[], Warehouse | None]
) -> dict[str, Quarantined | None]:
    """Of the models that have such a rule, or have lately set rows aside."""
    ids = {node_id for node_id, suite in suites.items() if any(rule.quarantine for rule in suite.rules)}
    ids |= {node_id for node_id, spans in record.spans.items() if any(span.quarantined for span in spans)}
    found: dict[str, Quarantined | None] = dict.fromkeys(ids & record.updated_at.keys() & parsed.project.nodes.keys())
    for node_id in found:
        with suppress(QueryError):
            if opened := warehouse():
                found[node_id] = read_quarantine(opened, parsed.audit_table(parsed.project.nodes[node_id], QUARANTINE))
    return found


def _to_profile(parsed: Parsed, suites: Mapping[str, Suite], record: Record) -> list[tuple[Node, str, Disclosure]]:
    project = parsed.project
    built = [node for node in project.nodes.values() if node.id in record.updated_at and node.kind != "source"]
    return [
        (
            node,
            str(record.updated_at[node.id]),
            disclosure(
                project,
                node,
                suites.get(node.id, Suite()).rules,
                parsed.privacy.withheld(node) | Withheld.of(record.results[node.id].pii),
            ),
        )
        for node in sorted(built, key=project.level)
        if node.id in record.results
    ]


@contextmanager
def serving(place: Place, port: int, *, edit: bool) -> Iterator[tuple[ThreadingHTTPServer, str]]:
    """Also gives the link to open. The site with the editor is a copy of its own, which ends with the server."""
    with TemporaryDirectory() as temporary:
        folder = write_docs(place, Path(temporary, "site") if edit else None).parent
        handler: Any = partial(SimpleHTTPRequestHandler, directory=str(folder))
        page = ""
        if edit:
            from layergate.commands.editing import answer  # imports GX

            editor = Editor(folder, partial(answer, place))
            handler, page = editor.handler, f"{editor.token}/index.html"
        try:
            server = ThreadingHTTPServer(("127.0.0.1", port), handler)
        except OSError as error:
            raise UserError(f"Cannot serve on port {port}: {error.strerror}. Pass another with --port.") from None
        with server:
            yield server, f"http://127.0.0.1:{server.server_port}/{page}"
