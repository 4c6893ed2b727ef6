"""`layergate status`. It reads only the ledger, so it is quick and never waits for the warehouse."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from layergate.errors import UserError, did_you_mean
from layergate.gate import outcomes
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Entry, ModelResult, Run, Waiver
from layergate.project.config import Config, load_config
from layergate.project.place import Place


@dataclass(frozen=True)
class ModelStatus:
    entry: Entry
    result: ModelResult
    waivers: Sequence[Waiver]

    def as_json(self) -> dict[str, Any]:
        result = {name: value for name, value in vars(self.result).items() if name != "history"}
        rules = [vars(rule) for rule in self.result.rules]
        return (
            vars(self.entry)
            | result
            | {"stale": bool(self.result.stale_from), "rules": rules, "waivers": [vars(w) for w in self.waivers]}
        )


@dataclass(frozen=True)
class Status:
    target: str
    config: Config
    run: Run | None
    building: Sequence[str]
    models: Sequence[ModelStatus]

    @property
    def is_healthy(self) -> bool:
        return all(model.result.status == "published" for model in self.models)

    @property
    def scores(self) -> dict[str, tuple[int, int]]:
        return outcomes.scores(model.result for model in self.models)

    def as_json(self) -> dict[str, Any]:
        run = vars(self.run) | {"building": self.building} if self.run else None
        scores = {dimension: passed / rules if rules else None for dimension, (passed, rules) in self.scores.items()}
        return {
            "target": self.target,
            "run": run,
            "scores": scores,
            "models": [model.as_json() for model in self.models],
        }


def read_status(place: Place, model: str | None) -> Status:
    config = load_config(place.root)
    with Ledger(place.root, config, place.target_name()) as ledger:
        run, entries, latest = ledger.last_run(), ledger.entries(), ledger.latest_with_checks()
        waivers = ledger.history.waivers()
        unfinished = ledger.unfinished(run) if run and run.status == "running" else []
    building = [entry.name for entry in entries if entry.node_id in unfinished]
    if model and run:
        names = [entry.name for entry in entries]
        entries = [entry for entry in entries if entry.name == model]
        if not entries:
            raise UserError(f"The last build knew no model `{model}`.{did_you_mean(model, names)}")
    models = [
        ModelStatus(entry, latest[entry.node_id], [w for w in waivers if w.node_id == entry.node_id])
        for entry in entries
        if entry.node_id in latest
    ]
    return Status(ledger.target, config, run, building, models)
