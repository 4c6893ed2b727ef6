"""`layergate status`. It reads only the ledger, so it is quick and never waits for the warehouse."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from layergate.gate import outcomes
from layergate.gate.account import Account
from layergate.health import wording
from layergate.health.holes import why_not_loaded
from layergate.ledger.coverage import as_spans
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Coverage, DeclaredCheck, Entry, Feed, ModelResult, Run, Waiver
from layergate.project.config import Config, load_config
from layergate.project.names import known_ids
from layergate.project.place import Place
from layergate.release.history import held_since


@dataclass(frozen=True)
class ModelStatus:
    entry: Entry
    result: ModelResult
    waivers: Sequence[Waiver]
    coverage: Coverage
    missing_upstream: Mapping[str, Set[date]]
    """The missing days of each upstream model in which a hole begins, by its name."""
    hole_causes: Mapping[str, str]
    """By a model's name, the failure that keeps it from loading its missing days."""
    late_feed: Feed | None
    revoked: Sequence[Waiver]
    """The revoked waivers whose published rows have not passed their rule since."""

    @property
    def is_incomplete(self) -> bool:
        return bool(self.coverage.missing or self.missing_upstream)

    @property
    def has_failed_check(self) -> bool:
        return bool(self.revoked) or any(rule.blocks for rule in self.result.rules)

    def gaps(self) -> list[str]:
        """Sentences on the holes upstream, its own hole, its revoked waivers and its late feed."""
        holes = {**self.missing_upstream, self.entry.name: self.coverage.missing}
        said = [wording.hole(name, days, self.hole_causes.get(name, "")) for name, days in holes.items() if days]
        said += [wording.revoked(self.entry.name, waiver) for waiver in self.revoked]
        return [*said, wording.late_feed(self.late_feed)] if self.late_feed else said

    def as_json(self) -> dict[str, Any]:
        result = {name: value for name, value in vars(self.result).items() if name != "history"}
        rules = [vars(rule) for rule in self.result.rules]
        return (
            vars(self.entry)
            | result
            | {"stale": bool(self.result.stale_from), "rules": rules, "waivers": [vars(w) for w in self.waivers]}
            | {"revoked": [vars(waiver) for waiver in self.revoked]}
            | self._days_as_json()
        )

    def _days_as_json(self) -> dict[str, Any]:
        coverage, feed = self.coverage, self.late_feed
        return {
            "incomplete": self.is_incomplete,
            "missing": as_spans(coverage.missing),
            "missing_upstream": {name: as_spans(days) for name, days in self.missing_upstream.items()},
            "frozen": {reason: as_spans(days) for reason, days in coverage.frozen.items()},
            "spared": coverage.spared,
            "closed_through": coverage.closed_through,
            "decisions": [vars(decision) for decision in coverage.decisions],
            "late_feed": feed and {"source": feed.source, "rhythm": feed.rhythm, "days": as_spans(feed.late)},
            "advice": [*self.gaps(), *wording.left_alone(self.entry.name, coverage)],
        }


@dataclass(frozen=True)
class Status:
    target: str
    config: Config
    run: Run | None
    building: Sequence[str]
    models: Sequence[ModelStatus]
    account: Account
    failed_tests: Sequence[DeclaredCheck]
    """The failed tests that belong to none of `models`."""
    held: Mapping[str, datetime]
    """Since when a rollback has held each product."""

    @property
    def is_healthy(self) -> bool:
        troubled = (m for m in self.models if m.result.status != "published" or m.is_incomplete or m.has_failed_check)
        return not any(troubled) and not self.failed_tests

    @property
    def scores(self) -> dict[str, outcomes.Score]:
        return outcomes.scores((model.result for model in self.models), self.account.checks)

    def as_json(self) -> dict[str, Any]:
        run = self.run and {
            name: value for name, value in vars(self.run).items() if name not in ("incomplete", "invocation_id")
        }
        scores = {name: score.passed / score.total if score.total else None for name, score in self.scores.items()}
        return {
            "target": self.target,
            "run": run and run | {"building": self.building},
            "scores": scores,
            "checks": {
                "total": len(self.account.checks),
                "holding_rows_back": self.account.holding,
                "others": {reason: [c.name for c in checks] for reason, checks in self.account.others.items()},
            },
            "failed_tests": [check.name for check in self.failed_tests],
            "held": self.held,
            "models": [model.as_json() for model in self.models],
        }


def read_status(place: Place, model: str | None) -> Status:
    config = load_config(place.root)
    with Ledger.of(place, config) as ledger:
        run, entries, latest = ledger.last_run(), ledger.entries(), ledger.latest_with_checks()
        waivers, coverage, readers = ledger.history.waivers(), ledger.coverage.latest(), ledger.coverage.readers()
        revoked = ledger.history.revocations()
        late = {node_id: feed for node_id, feed in ledger.feeds.latest().items() if feed.late}
        checks, failed_tests = ledger.declared.latest(), [] if model else ledger.failed_elsewhere(latest)
        unfinished, releases = ledger.building(), [] if model else ledger.releases.where()
    building = [entry.name for entry in entries if entry.node_id in unfinished]
    missing_upstream: dict[str, dict[str, Set[date]]] = defaultdict(dict)
    for entry in entries:
        for reader in readers.get(entry.node_id, ()):
            missing_upstream[reader][entry.name] = coverage[entry.node_id].missing
    hole_causes = {entry.name: why_not_loaded(latest[entry.node_id]) for entry in entries if entry.node_id in latest}
    if model and run:
        named = known_ids(model, {entry.node_id: entry.name for entry in entries}, "The last build knew no model")
        entries = [entry for entry in entries if entry.node_id in named]
    models = [
        ModelStatus(
            entry,
            latest[entry.node_id],
            [w for w in waivers if w.node_id == entry.node_id],
            coverage.get(entry.node_id, Coverage()),
            missing_upstream[entry.node_id],
            hole_causes,
            late.get(entry.node_id),
            [w for w in revoked if w.node_id == entry.node_id],
        )
        for entry in entries
        if entry.node_id in latest
    ]
    checks = [check for check in checks if not model or check.node_id in {entry.node_id for entry in entries}]
    products = sorted({release.product for release in releases})
    held = {name: since for name in products if (since := held_since([r for r in releases if r.product == name]))}
    return Status(ledger.target, config, run, building, models, Account(checks), failed_tests, held)
