"""The end of an erasure: looks for what is left, and says what cannot be told."""

from collections.abc import Iterable, Iterator, Mapping

from layergate.erasure import search
from layergate.erasure.eraser import Eraser, Subject
from layergate.erasure.receipt import Receipt
from layergate.erasure.wording import Needles
from layergate.landing.folder import walk
from layergate.ledger.records import Coverage
from layergate.project.nodes import Node, Relation
from layergate.text import count, day_list
from layergate.warehouse.sql import table


def is_kept_by_dbt(node: Node) -> bool:
    """Whether a build leaves its old rows, whatever becomes of their input."""
    return not node.loads and node.materialized in ("incremental", "snapshot")


def check_lineage(eraser: Eraser, subject: Subject, coverage: Mapping[str, Coverage], receipt: Receipt) -> None:
    """Names the tables in which no column tells the erased rows, and which no build makes afresh."""
    warehouse, traces = eraser.finder.warehouse, subject.traces
    for node in traces.nodes[1:]:
        frozen = {day for days in coverage.get(node.id, Coverage()).frozen.values() for day in days}
        for relation in eraser.tables(node):
            with warehouse.scratch():
                if (edit := eraser.edit(node, relation)).is_complete:
                    continue
            why = edit.obstacle if traces.is_readable(node) else "its lineage is unknown"
            is_own, is_detailed = relation == node.relation, node.id in traces.detailed
            if is_own and is_kept_by_dbt(node):
                cure = (
                    f"Rebuild it with `dbt build --full-refresh -s {node.name}+`, if it can be, or correct it by hand."
                )
                receipt.unreached.append(f"{relation}: {why}. {cure}")
            elif is_own and frozen and is_detailed:
                receipt.unreached.append(f"{relation}: {why}, and {day_list(frozen)} cannot be redone.")
            elif is_own and frozen:
                quoting = traces.quoting(node, warehouse.columns(table(relation)))
                stays = f"{relation} is a summary, and stays as it was on {day_list(frozen)}"
                receipt.add_summary(stays, quoting, "Reopen or redo those days to be sure.")
            elif not is_own and is_detailed and warehouse.rows(f"select 1 from {table(relation)} limit 1"):
                receipt.unreached.append(f"{relation}: {why}. Look through it, or drop it.")


def check_tables(
    eraser: Eraser, subject: Subject, every: Iterable[Relation], needles: Needles, receipt: Receipt
) -> None:
    warehouse, searched = eraser.finder.warehouse, set()
    for node in subject.traces.nodes[1:]:
        for relation in eraser.tables(node):
            with warehouse.scratch():
                if rows := len(eraser.edit(node, relation).count(warehouse)):
                    receipt.unreached.append(
                        f"{relation} has {count(rows, 'such row')} again after the build, so its SQL makes them "
                        "from another input. Erase them there too."
                    )
            searched.add(str(relation).lower())
    for relation in every if needles.values else ():
        searched.add(str(relation).lower())
        for column in search.in_table(warehouse, eraser.finder.embedded, table(relation), needles):
            receipt.unreached.append(f"{relation}.{column} still holds such a value.")
    receipt.searched.append(count(len(searched), "table"))


def check_files(eraser: Eraser, subject: Subject, needles: Needles, receipt: Receipt, *, dry_run: bool) -> None:
    assert subject.source.files
    folder = subject.source.files.folder.rstrip("/")
    holders = {each.file.name: each for each in eraser.holders}
    for name, holder in holders.items():
        if not (dry_run and holder.is_ours):
            receipt.unreached.append(
                f"{folder}/{name} has {count(holder.rows, 'such row')}, which no build will load. "
                "Remove them from the file, or delete it."
            )
    receipt.unreached += [f"{path} cannot be read whole, so it was not checked." for path in eraser.landed.unreadable]
    receipt.unreached += [] if dry_run else _other_files(subject, folder, holders, needles)
    receipt.searched.append(count(eraser.landed.count, "landed file"))


def _other_files(subject: Subject, folder: str, named: Iterable[str], needles: Needles) -> Iterator[str]:
    files = {file.local: file.name for file in walk(subject.project.root, folder) if file.name not in named}
    return (f"{folder}/{files[file]} holds such a value." for file in search.in_files(files, needles))
