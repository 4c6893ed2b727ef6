"""`layergate close` and `reopen`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

from layergate.dbt.invoke import parse_project, selected_ids
from layergate.dbt.levels import lacks
from layergate.dbt.parsed import Parsed
from layergate.errors import UserError
from layergate.gate.journal import waivers_by_node
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Decision, now
from layergate.partitions.decisions import Decisions
from layergate.partitions.fingerprints import input_rows
from layergate.partitions.planner import Request
from layergate.partitions.planning import Planner
from layergate.partitions.state import StateStore
from layergate.partitions.state_tables import create_decisions_table
from layergate.project.config import load_config
from layergate.project.nodes import Node, by_level
from layergate.project.place import Place
from layergate.release.history import current
from layergate.text import day_list, some, user_name, without_secrets


def decision(action: Literal["close", "reopen", "erase"], reason: str, day: date | None = None) -> Decision:
    if not reason.strip():
        raise UserError("Say why with --reason. It stays on record.")
    return Decision(action, without_secrets(reason.strip()), user_name(), now(), day)


@dataclass(frozen=True)
class _Books:
    """The selected models, while no other process builds."""

    parsed: Parsed
    ledger: Ledger
    planner: Planner
    nodes: Sequence[Node]

    def record(self, decided: dict[str, Decisions]) -> None:
        warehouse, nodes = self.planner.warehouse, [node for node in self.nodes if node.id in decided]
        for database in {node.relation.database for node in nodes}:
            create_decisions_table(warehouse, database)
            with warehouse.scratch(), warehouse.transaction():
                for node in (node for node in nodes if node.relation.database == database):
                    store = StateStore(warehouse, node)
                    if decided[node.id].closings[-1].action == "reopen" and (summary := store.read().summary):
                        store.write({}, replace(summary, basis=None))  # so that days without a record are looked for
                    store.decide(decided[node.id])
        known = self.ledger.coverage.latest()
        self.ledger.coverage.change(
            {
                node_id: {
                    "closed_through": new.closed_through,
                    "decisions": new.history,
                    "frozen": {
                        why: {day for day in days if why != "closed" or new.is_closed(day)}
                        for why, days in (known[node_id].frozen if node_id in known else {}).items()
                    },
                }
                for node_id, new in decided.items()
            }
        )


def close_days(place: Place, selecting: Sequence[str], through: date, reason: str) -> list[str]:
    """Returns what to tell the user."""
    closing, said, decided = decision("close", reason, through), [], {}
    with _books(place, selecting) as books:
        config = books.parsed.project.config
        if through >= config.today():
            raise UserError(f"{through} is not over yet. The last day that can be closed is {config.yesterday()}.")
        nodes, others = ([node for node in books.nodes if (node.loads == "days") == is_it] for is_it in (True, False))
        if not nodes:
            raise UserError(f"Nothing was closed. {' '.join(_cannot_be_closed(others))}")
        for node in nodes:
            outlook = books.planner.outlook(node, books.parsed.template(node), Request(config.yesterday()))
            was, due = outlook.state.decisions, {d: r.cause for d, r in outlook.plan.redo.items() if d <= through}
            if not outlook.stored.has_table or not outlook.stored.summary or {"interrupted", "lost"} & {*due.values()}:
                raise UserError(f"Nothing was closed, since {node.name} is not fully built. Run `dbt build` first.")
            if was.is_closed(through):
                said.append(f"{node.name} is already closed through {was.closed_through}.")
                continue
            decided[node.id] = was.closed(closing, input_rows(outlook.inputs))
            said.append(f"Closed {node.name} through {through}.")
            said += [f"  It has changes for {day_list(due)} that were not built yet. They now wait."] if due else []
        said += _keep_releases(books, [node for node in nodes if node.id in decided], through)
        books.record(decided)
    return [*said, *_cannot_be_closed(others)]


def reopen_days(place: Place, selecting: Sequence[str], first: date, reason: str) -> list[str]:
    reopening, said, decided = decision("reopen", reason, first), [], {}
    with _books(place, selecting) as books:
        for node in books.nodes:
            state = books.planner.known.state(books.planner.warehouse, node)
            if state.decisions.is_closed(first):
                oldest = min((day for day, was in state.partitions.items() if was.has_rows), default=date.max)
                decided[node.id] = state.decisions.reopened(reopening, oldest)
                said.append(f"Reopened {node.name} from {first}.")
        books.record(decided)
    if not said:
        return [f"None of those models is closed on {first}."]
    return [*said, "The next build applies the changes that have waited."]


@contextmanager
def _books(place: Place, selecting: Sequence[str]) -> Iterator[_Books]:
    config = load_config(place.root)
    parsed = parse_project(place, config)
    if not parsed.project.loads_models:
        raise UserError(lacks("close days"))
    selected = selected_ids(place, selecting, parsed)
    nodes = [node for node in parsed.project.in_order() if node.id in selected and node.kind == "model"]
    if not (nodes := [node for node in nodes if node.holds_rows]):
        raise UserError("That selects no model. Check it with `dbt ls`.")
    with (
        Ledger.of(place, config) as ledger,
        ledger.locks.writing(),
        ledger.locks.closing(),
        parsed.engine.opened_to_write() as warehouse,
    ):
        warehouse.finish_writes(lambda relation: True)
        yield _Books(parsed, ledger, parsed.planner(warehouse, waivers_by_node(ledger)), nodes)


def _cannot_be_closed(nodes: Sequence[Node]) -> Iterator[str]:
    if keyed := [node.name for node in nodes if node.loads]:
        yield f"Current rows and zippers cannot be closed: {some(keyed)}. Close the models that read them by day."
    if plain := [node.name for node in nodes if not node.loads]:
        yield f"Only a model that is loaded by day can be closed, so these follow their inputs: {some(plain)}."


def _keep_releases(books: _Books, nodes: Sequence[Node], through: date) -> list[str]:
    releases, said = books.ledger.releases, []
    for product in by_level(product for node in nodes for product in books.parsed.project.products_of(node)):
        live = current(releases.where(product=product.name))
        for release in live:
            releases.change(release, kept_for=release.kept_for or f"the close through {through}")
        said += [f"The current release of {product.name} is kept for good."] if live else []
    return said
