"""`layergate docs`."""

from collections import defaultdict
from contextlib import ExitStack
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

from layergate.dbt.connection import read_only_warehouse
from layergate.dbt.invoke import parse_project
from layergate.dbt.parsed import Parsed
from layergate.engine.warehouse import Warehouse
from layergate.errors import UserError
from layergate.ledger.ledger import Ledger
from layergate.lineage.models import Lineage
from layergate.project.config import STATE_DIR, load_config
from layergate.project.pii import Withheld
from layergate.project.place import Place
from layergate.review.reviewer import review
from layergate.rules.suites import load_suites
from layergate.site.overview import Site
from layergate.site.pages import write_site
from layergate.site.profiles import Sketch, sketches
from layergate.site.record import Record, read_record


def write_docs(place: Place) -> Path:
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
    with Ledger(place.root, config, place.target_name()) as ledger:
        record = read_record(project, lineage.suites, ledger)
        profiles = _profiles(parsed, ledger, record) if record.run else {}
    site = Site(project, record, lineage, dict(findings), profiles, parsed.privacy.withheld)
    return write_site(site, place.root / "target" / "site")


def _profiles(parsed: Parsed, ledger: Ledger, record: Record) -> dict[str, Sketch]:
    project = parsed.project
    built = [node for node in project.nodes.values() if node.id in record.updated_at and node.kind != "source"]
    wanted = [
        (
            node,
            str(record.updated_at[node.id]),
            parsed.privacy.withheld(node) | Withheld.of(record.results[node.id].pii),
        )
        for node in sorted(built, key=project.level)
        if node.id in record.results
    ]
    with ledger.lock.reading(), ExitStack() as stack:
        opened = cache(lambda: stack.enter_context(read_only_warehouse()))

        def warehouse() -> Warehouse | None:
            return None if ledger.lock.is_held() else opened()

        return sketches(project.root / STATE_DIR / f"{quote(ledger.target, safe='')}.profiles.json", wanted, warehouse)


def site_server(folder: Path, port: int) -> ThreadingHTTPServer:
    try:
        return ThreadingHTTPServer(("127.0.0.1", port), partial(SimpleHTTPRequestHandler, directory=str(folder)))
    except OSError as error:
        raise UserError(f"Cannot serve on port {port}: {error.strerror}. Pass another with --port.") from None
