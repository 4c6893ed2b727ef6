"""Reads and writes one dbt target's runs and results."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from layergate.ledger.coverage import CoverageStore, FeedStore
from layergate.ledger.database import Database
from layergate.ledger.declared import DeclaredChecks
from layergate.ledger.history import History
from layergate.ledger.locks import Files, Keeper, Locks
from layergate.ledger.moving import copy_records
from layergate.ledger.operations import Checks, RecordStore
from layergate.ledger.origins import Origins
from layergate.ledger.postgresql import AdvisoryLocks, Server
from layergate.ledger.records import (
    Alert,
    DeclaredCheck,
    Entry,
    Incident,
    ModelResult,
    Release,
    RuleResult,
    Run,
    Schema,
    as_record,
    now,
)
from layergate.ledger.tables import alerts, incidents, model_results, nodes, releases, rule_results, runs, schemas
from layergate.ledger.timeline import Timeline
from layergate.project.config import STATE_DIR, Config
from layergate.project.place import Place


class Ledger:
    def __init__(
        self, root: Path, config: Config, target: str, project: str = "", profile: Mapping[str, Any] | None = None
    ) -> None:
        """`profile` has the target's settings. A warehouse that can hold the ledger and the locks does so."""
        self.target, self._server = target, Server.of(profile or {})
        self.database, schema = Database(config.ledger, root), str((profile or {}).get("schema"))
        if (
            self._server
            and "ledger" not in config.model_fields_set
            and (own := self._server.own_schema(schema, project))
        ):
            local, self.database = self.database, Database(self._server, root, own, project)
            if not local.is_absent():
                with closing(local):
                    copy_records(local, self.database, target)
        self.is_in_warehouse = self.database.schema is not None
        self.history = History(self.database, target)
        self.timeline = Timeline(self.database, target)
        self.origins = Origins(self.database, target)
        self.checks = Checks(self.database, target)
        self.declared = DeclaredChecks(self.database, target)
        self.coverage = CoverageStore(self.database, target)
        self.feeds = FeedStore(self.database, target)
        self.releases = RecordStore(self.database, target, releases, Release)
        self.incidents = RecordStore(self.database, target, incidents, Incident)
        self.alerts = RecordStore(self.database, target, alerts, Alert)
        self.schemas = RecordStore(self.database, target, schemas, Schema)
        of_ledger: Keeper = Files(root / STATE_DIR, target)
        of_ledger = AdvisoryLocks(self.database.server, f"target {target}") if self.database.server else of_ledger
        of_models = AdvisoryLocks(self._server, f"{project} {schema}") if self._server else of_ledger
        self.locks = Locks(of_models if self.is_in_warehouse else of_ledger, of_models, target)

    @classmethod
    def of(cls, place: Place, config: Config) -> Self:
        return cls(place.root, config, place.target_name(), place.project_name(), place.profile())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()
        if self._server:
            self._server.engine.dispose()

    def start_run(
        self, invocation_id: str, command: str, business_day: date, entries: Iterable[Entry], *, is_trial: bool = False
    ) -> int:
        """Starts a run, and marks those whose process has died as interrupted. Call it inside `locks.running`."""
        listed = [asdict(entry) | {"target": self.target, "position": i} for i, entry in enumerate(entries)]
        run = {"invocation_id": invocation_id, "command": command, "business_day": business_day, "started_at": now()}
        dead = [run.id for run in self._open_runs() if run.status == "interrupted"]
        with self.database.transaction(write=True) as db:
            db.execute(
                runs.update().where(runs.c.id.in_(dead), runs.c.status == "running").values(status="interrupted")
            )
            db.execute(nodes.delete().filter_by(target=self.target))
            if listed:
                db.execute(nodes.insert(), listed)
            return _insert(db, runs, run | {"target": self.target, "status": "running", "is_trial": is_trial})

    def finish_run(self, run_id: int, status: str) -> None:
        with self.database.transaction(write=True) as db:
            db.execute(runs.update().filter_by(id=run_id).values(status=status, finished_at=now()))

    def mark_incomplete(self, run_id: int, node_ids: Iterable[str]) -> None:
        with self.database.transaction(write=True) as db:
            db.execute(runs.update().filter_by(id=run_id).values(incomplete=sorted(node_ids)))

    def record(self, run_id: int, result: ModelResult) -> None:
        """Replaces what this run has recorded for the node so far."""
        values = {name: value for name, value in vars(result).items() if name not in ("rules", "history")}
        with self.database.transaction(write=True) as db:
            db.execute(model_results.delete().filter_by(run_id=run_id, node_id=result.node_id, finished_at=None))
            result_id = _insert(db, model_results, values | {"run_id": run_id})
            self.history.write(db, result.node_id, result.history)
            if result.rules:
                keys = ({"model_result_id": result_id, "position": i} for i in range(len(result.rules)))
                db.execute(rule_results.insert(), [vars(r) | key for r, key in zip(result.rules, keys, strict=True)])

    def last_run(self) -> Run | None:
        """The run that started last, of those that are still running if there are any."""
        return next(iter(self.running() or self._runs(runs.select().limit(1))), None)

    def running(self) -> list[Run]:
        return [run for run in self._open_runs() if run.status == "running"]

    def interrupted(self) -> list[str]:
        """The invocation ids of the last runs that did not finish."""
        query = runs.select().where(runs.c.status.in_(["running", "interrupted"])).limit(100)
        return [run.invocation_id for run in self._runs(query) if run.status == "interrupted"]

    def _open_runs(self) -> list[Run]:
        return self._runs(runs.select().filter_by(status="running"))

    def _runs(self, query: sa.Select[Any]) -> list[Run]:
        """Newest first. A run that has lost its lock has died, unless it has finished in the meantime."""
        if self.database.is_absent():
            return []
        query = query.where(runs.c.target == self.target)

        def read() -> list[Run]:
            with self.database.transaction() as db:
                return [as_record(Run, row) for row in db.execute(query.order_by(runs.c.id.desc())).mappings()]

        found = read()
        ended = {run.id for run in found if run.status == "running" and not self.locks.is_running(run.invocation_id)}
        found = read() if ended else found
        return [replace(r, status="interrupted") if r.id in ended and r.status == "running" else r for r in found]

    def entries(self) -> list[Entry]:
        if self.database.is_absent():
            return []
        with self.database.transaction() as db:
            found = db.execute(nodes.select().filter_by(target=self.target).order_by(nodes.c.position))
            return [as_record(Entry, row) for row in found.mappings()]

    def latest(self) -> dict[str, ModelResult]:
        """Each node's last result. A node that is being built now keeps its result from before."""
        if self.database.is_absent():
            return {}
        is_over = runs.c.id.not_in([run.id for run in self.running()]) | model_results.c.finished_at.is_not(None)
        newest = sa.select(sa.func.max(model_results.c.id)).join(runs).where(runs.c.target == self.target, is_over)
        return {result.node_id: result for result in self.results(newest.group_by(model_results.c.node_id)).values()}

    def results(self, ids: Collection[int] | sa.Select[Any]) -> dict[int, ModelResult]:
        """Reads these results with their rules, by the id of each one's row in `model_results`."""
        rules = defaultdict(list)
        with self.database.transaction() as db:
            query = rule_results.select().where(rule_results.c.model_result_id.in_(ids))
            for row in db.execute(query.order_by(rule_results.c.position)).mappings():
                rules[row["model_result_id"]].append(as_record(RuleResult, row))
            found = db.execute(model_results.select().where(model_results.c.id.in_(ids))).mappings()
            return {row["id"]: as_record(ModelResult, {**row, "rules": rules[row["id"]]}) for row in found}

    def latest_with_checks(self) -> dict[str, ModelResult]:
        """Each node's last result, plus what the monitor and dbt tests outside the gate last found in its table."""
        latest, checked = self.latest(), self.checks.latest()
        rules = {i: {rule.id: rule for rule in [*result.rules, *checked.get(i, ())]} for i, result in latest.items()}
        for check in self.declared.latest():
            if check.result and check.checked_at and (built := latest.get(check.node_id)):
                is_news = not check.result.success and check.checked_at > (built.finished_at or built.started_at)
                if is_news or check.check_id not in rules[check.node_id]:
                    rules[check.node_id][check.check_id] = check.result
        return {i: replace(result, rules=list(rules[i].values())) for i, result in latest.items()}

    def failed_elsewhere(self, results: Mapping[str, ModelResult]) -> list[DeclaredCheck]:
        """The failed tests that belong to none of these results, such as those of an ephemeral model."""
        return [c for c in self.declared.latest() if c.result and c.result.blocks and c.node_id not in results]

    def business_days(self, status: str) -> dict[str, date]:
        """For each node, the newest business day of a run in which it had this status."""
        if self.database.is_absent():
            return {}
        newest = sa.select(model_results.c.node_id, sa.func.max(runs.c.business_day)).join(runs)
        newest = newest.where(runs.c.target == self.target, model_results.c.status == status)
        with self.database.transaction() as db:
            return {row[0]: row[1] for row in db.execute(newest.group_by(model_results.c.node_id))}

    def building(self) -> list[str]:
        """The nodes that are being built now."""
        if not (running := [run.id for run in self.running()]):
            return []
        query = sa.select(model_results.c.node_id).filter_by(finished_at=None)
        with self.database.transaction() as db:
            return list(db.scalars(query.where(model_results.c.run_id.in_(running))))


def _insert(db: sa.Connection, table: sa.Table, values: Mapping[str, Any]) -> int:
    key = db.execute(table.insert(), values).inserted_primary_key
    assert key is not None
    return key[0]
