"""Removes erased rows from where a failure has quoted them: the ledger and the logs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from layergate.erasure.receipt import Receipt, Rows
from layergate.erasure.tables import Finder, ways
from layergate.erasure.wording import Needles
from layergate.gate.disclosure import HIDDEN, LEFT_OUT
from layergate.gate.message import sample_lines
from layergate.landing.erasures import Erasure, Hashes
from layergate.ledger.database import Database
from layergate.ledger.records import RuleResult
from layergate.ledger.rewriting import Sample, compact, rewrite
from layergate.project.nodes import Node

Row = tuple[str, tuple[str, ...], tuple[str, ...]]
"""A node's id, the columns of one of its samples, and one row."""


def erase_quotes(
    finder: Finder,
    erasure: Erasure,
    values: Sequence[str],
    ledgers: Sequence[Database],
    logs: Iterable[Path],
    receipt: Receipt,
    *,
    dry_run: bool,
) -> None:
    """The logs go first, since only the ledger tells which of their lines are erased rows."""
    samples: list[tuple[str, Sample]] = []

    def collect(node_id: str, sample: Sample) -> Sample:
        samples.append((node_id, sample))
        return sample

    for ledger in ledgers:
        rewrite(ledger, str, collect)
    rows = {(node_id, tuple(names), tuple(row)) for node_id, (names, *listed) in samples for row in listed}
    erased = _erased(finder, erasure, rows, Needles(values))
    receipt.add("samples in the ledger", Rows(len(erased)))
    if dry_run:
        return

    def kept(node_id: str, sample: Sample) -> Sample:
        others = [row for row in sample[1:] if (node_id, tuple(sample[0]), tuple(row)) not in erased]
        return [sample[0], *others] if others else []

    needles = Needles(values, {line for each in samples for line in _lines(each[1], kept(*each))})
    for file in logs:
        text = file.read_bytes().decode(errors="surrogateescape")
        if (new := needles.removed_from(text)) != text:
            file.write_bytes(new.encode(errors="surrogateescape"))  # in place, as a process may be adding to it
    for ledger in ledgers:
        rewrite(ledger, needles.removed_from, kept)
        compact(ledger)


def _erased(finder: Finder, erasure: Erasure, rows: set[Row], needles: Needles) -> set[Row]:
    """Of a model with the source's details, a row stays only if it shows that it is someone else's."""
    nodes = {node.id: node for node in finder.traces.nodes}
    found = {row for row in rows if any(map(needles.are_in, row[2]))}
    own = [row for row in rows if row[0] in nodes]
    for hashes in erasure.hashes:
        shown = [(row, cells) for row in own for cells in _cells(finder, nodes[row[0]], row, hashes)]
        if shown:
            columns = {f"c{n}": [cells[n] for _, cells in shown] for n in range(len(hashes.columns))}
            table = finder.embedded.register(place=list(range(len(shown))), **columns)
            matches = finder.key.matches(
                finder.embedded, list(finder.embedded.columns(table))[1:], hashes, is_loose=True
            )
            found |= {shown[n][0] for (n,) in finder.embedded.rows(f"select place from {table} where {matches}")}
    told = {row for row, _ in shown}  # by the key, if there is one
    return found | {row for row in own if row[0] in finder.traces.detailed and row not in told}


def _cells(finder: Finder, node: Node, row: Row, hashes: Hashes) -> Iterator[list[str]]:
    """What a row shows, whole, of these columns of the source."""
    cells = dict(zip(row[1], row[2], strict=True))
    whole = [name for name, cell in cells.items() if cell not in (HIDDEN, LEFT_OUT) and not cell.endswith("…")]
    return ([cells[name] for name, _ in way] for way in ways(finder.traces.copies(node, whole), hashes.columns))


def _lines(sample: Sample, kept: Sample) -> Iterator[str]:
    """The lines of a message that show the rows which are not kept."""
    printed = sample_lines(replace(RuleResult("", "", "", False, "", ""), sample=sample))
    for place, row in enumerate(sample[1:], 1):
        yield from printed[place :: len(sample) + 1] if row not in kept else ()
