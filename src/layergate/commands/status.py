"""`layergate status`. It reads only the ledger, so it is quick and never waits for the warehouse."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from layergate.errors import UserError, did_you_mean
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Entry, ModelResult, Run
from layergate.project.config import load_config
from layergate.project.place import Place


@dataclass(frozen=True)
class ModelStatus:
    entry: Entry
    result: ModelResult

    def as_json(self) -> dict[str, Any]:
        result = {name: value for name, value in vars(self.result).items() if name != "node_id"}
        rules = [vars(rule) for rule in self.result.rules]
        return vars(self.entry) | result | {"stale": bool(self.result.stale_from), "rules": rules}


@dataclass(frozen=True)
class Status:
    target: str
    timezone: str
    run: Run | None
    building: Sequence[str]
    models: Sequence[ModelStatus]

    @property
    def is_healthy(self) -> bool:
        return all(model.result.status == "published" for model in self.models)

    def local(self, moment: datetime) -> str:
        return f"{moment.astimezone(ZoneInfo(self.timezone)):%Y-%m-%d %H:%M %Z}"

    def as_json(self) -> dict[str, Any]:
        run = vars(self.run) | {"building": self.building} if self.run else None
        return {"target": self.target, "run": run, "models": [model.as_json() for model in self.models]}


def read_status(place: Place, model: str | None) -> Status:
    config = load_config(place.root)
    with Ledger(place.root, config, place.target_name()) as ledger:
        run, entries, latest = ledger.last_run(), ledger.entries(), ledger.latest()
        unfinished = ledger.unfinished(run) if run and run.status == "running" else []
    building = [entry.name for entry in entries if entry.node_id in unfinished]
    if model and run:
        names = [entry.name for entry in entries]
        entries = [entry for entry in entries if entry.name == model]
        if not entries:
            raise UserError(f"The last build knew no model `{model}`.{did_you_mean(model, names)}")
    models = [ModelStatus(entry, latest[entry.node_id]) for entry in entries if entry.node_id in latest]
    return Status(ledger.target, config.timezone, run, building, models)
