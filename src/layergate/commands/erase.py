"""`layergate erase`. Every step can be repeated, so an erasure that was interrupted finishes when it is run again."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace

from layergate.commands.close import decision
from layergate.commands.docs import profiles_file, site_folder, write_docs
from layergate.dbt.invoke import build, parse_project
from layergate.dbt.levels import lacks
from layergate.dbt.parsed import Parsed
from layergate.erasure import checking, search
from layergate.erasure.eraser import Eraser, Subject, eraser_of
from layergate.erasure.quotes import erase_quotes
from layergate.erasure.receipt import Receipt
from layergate.erasure.releases import Releases
from layergate.erasure.traces import Traces
from layergate.erasure.wording import Needles
from layergate.errors import UserError, did_you_mean
from layergate.gate.journal import waivers_by_node
from layergate.gate.quarantine import QUARANTINE
from layergate.ledger.database import Database
from layergate.ledger.ledger import Ledger
from layergate.lineage.models import Lineage
from layergate.project.config import load_config
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.project.place import Place
from layergate.rules.suites.loading import load_suites
from layergate.text import count, folded, some


@dataclass(frozen=True)
class _Opened:
    """The target, while no other process builds it, ingests the source or releases."""

    parsed: Parsed
    subject: Subject
    eraser: Eraser
    ledger: Ledger
    ledgers: Sequence[Database]
    """The ledger, and the file that it was copied from when it moved into the warehouse."""

    @property
    def releases(self) -> list[Releases]:
        project, eraser = self.subject.project, self.eraser
        products = (product for product in project.products_of(self.subject.source) if product.release_to)
        return [Releases(project, each, self.subject.traces, eraser.finder.key, eraser.erasure) for each in products]


def plan_erasure(place: Place, column: str, values: Sequence[str], reason: str) -> Receipt:
    receipt = Receipt()
    with _opened(place, column, values, reason) as opened:
        eraser, subject = opened.eraser, opened.subject
        eraser.plan(receipt)
        for releases in opened.releases:
            releases.erase(opened.ledger, receipt, dry_run=True)
        erase_quotes(eraser.finder, eraser.erasure, values, opened.ledgers, (), receipt, dry_run=True)
        rebuilt = [n.name for n in subject.traces.nodes[1:] if n.holds_rows and not checking.is_kept_by_dbt(n)]
        receipt.notes.append(f"Then a build redoes what that reaches in: {some(rebuilt, 20)}.")
        checking.check_lineage(eraser, subject, opened.ledger.coverage.latest(), receipt)
        checking.check_files(eraser, subject, Needles(values), receipt, dry_run=True)
    return receipt


def erase_values(place: Place, column: str, values: Sequence[str], reason: str) -> Receipt:
    receipt = Receipt()
    with _opened(place, column, values, reason) as opened:
        eraser, parsed, subject = opened.eraser, opened.parsed, opened.subject
        eraser.erase(receipt)
        for releases in opened.releases:
            releases.erase(opened.ledger, receipt, dry_run=False)
        erase_quotes(eraser.finder, eraser.erasure, values, opened.ledgers, parsed.logs, receipt, dry_run=False)
        profiles_file(subject.project, opened.ledger.target).unlink(missing_ok=True)
    kept = [parsed.selector(node) for node in subject.traces.nodes if checking.is_kept_by_dbt(node)]
    if build(place, ["--select", f"source:{subject.source.name}+", *(["--exclude", *kept] if kept else [])]):
        receipt.unreached.append(
            "The build failed, so some models may still count those rows. Repair it, and run this again."
        )
    _check(place, column, values, reason, receipt)
    return receipt


def _check(place: Place, column: str, values: Sequence[str], reason: str, receipt: Receipt) -> None:
    needles = Needles(values)
    with _opened(place, column, values, reason) as opened:
        eraser, parsed, subject = opened.eraser, opened.parsed, opened.subject
        audits = (parsed.audit_table(node, QUARANTINE) for node in subject.traces.nodes[1:])
        schemas = sorted(parsed.schemas | {(each.database, each.schema) for each in audits}, key=str)
        checking.check_lineage(eraser, subject, opened.ledger.coverage.latest(), receipt)
        checking.check_tables(
            eraser, subject, [t for s in schemas for t in parsed.engine.tables_in(*s)], needles, receipt
        )
        checking.check_files(eraser, subject, needles, receipt, dry_run=False)
        for releases in opened.releases:
            releases.search(needles, opened.ledger, receipt)
        if any(search.in_ledger(each, needles) for each in opened.ledgers):
            receipt.unreached.append("The ledger quotes such a value again, from the build.")
        logs = parsed.logs
    if has_site := (site := site_folder(place.root)).is_dir():
        shutil.rmtree(site)
        write_docs(place)
    files = [*logs, *(file for file in site.rglob("*") if file.is_file())]
    receipt.unreached += [f"{subject.project.relative(f)} holds such a value." for f in search.in_files(files, needles)]
    if needles.values:
        receipt.searched += ["the ledger", count(len(logs), "log"), *["the site"] * has_site]
    if (short := len(set(values)) - len(needles.values)) > 0:
        receipt.notes.append(
            f"Too short to tell from other text: {count(short, 'value')}. Only the columns that copy "
            f"{subject.column} or the key were searched for those."
        )


@contextmanager
def _opened(place: Place, column: str, values: Sequence[str], reason: str) -> Iterator[_Opened]:
    config, erasing = load_config(place.root, "alerts", "destinations"), decision("erase", reason)
    parsed = parse_project(place, config)
    project = parsed.project
    if not (project.reads_files and parsed.engine.has_transactions):
        raise UserError(f"{lacks('erase rows')} Delete them from the source's table, and run `dbt build`.")
    source, name = _source_column(project, column)
    erasing = replace(
        erasing, reason=Needles(values).removed_from(erasing.reason), column=name, values=len(set(values))
    )
    with ExitStack() as stack:
        ledger = stack.enter_context(Ledger.of(place, config))
        for lock in (ledger.locks.ingesting(source.name), ledger.locks.writing(), ledger.locks.closing()):
            stack.enter_context(lock)
        if parsed.engine.is_absent:
            raise UserError("There is no warehouse yet. Run `dbt build` first.")
        with parsed.compiling() as sql_of:
            traces = Traces(Lineage(project, sql_of, load_suites(project)), source)
        former = [stack.enter_context(closing(Database(config.ledger, place.root)))] if ledger.is_in_warehouse else []
        planner = parsed.planner(stack.enter_context(parsed.engine.opened_to_write()), waivers_by_node(ledger))
        templates = {node.id: parsed.template(node) for node in traces.nodes if node.loads}
        subject = Subject(project, source, name, values, erasing, traces, templates, parsed.audit_table)
        eraser = stack.enter_context(eraser_of(planner, subject))
        yield _Opened(parsed, subject, eraser, ledger, [ledger.database, *former])


def _source_column(project: Project, written: str) -> tuple[Node, str]:
    sources = {node.name: node for node in project.nodes.values() if node.kind == "source"}
    table, _, name = written.partition(".")[2].partition(".")
    known = {key.lower(): node for key, node in sources.items()}
    if not name or not (source := known.get(f"{written.partition('.')[0]}.{table}".lower())):
        hint = did_you_mean(written.rpartition(".")[0] if name else written, sources)
        raise UserError(f"Name a source's column, as SOURCE.TABLE.COLUMN.{hint}")
    if not source.files:
        raise UserError(
            f"{source.name} has no `files`, so no buffer loads it. Delete the rows from its table, and build."
        )
    declared = {folded(each.name): each.name for each in source.columns}
    if folded(name) not in declared:
        raise UserError(f"{source.name} declares no column `{name}`.{did_you_mean(name, declared.values())}")
    return source, declared[folded(name)]
