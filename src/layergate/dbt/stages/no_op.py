"""The stage of a loaded model that has nothing to do. It leaves the table alone."""

from collections.abc import Callable

from layergate.dbt.materialization import Materialization
from layergate.gate.job import Job
from layergate.gate.stage import Outcome, Stage
from layergate.partitions.handover import ReplacedRows
from layergate.warehouse.sql import table


class NoOp(Stage):
    def __init__(self, job: Job, dbt: Materialization) -> None:
        self._job, self._dbt = job, dbt

    def open(self) -> None:
        pass

    def build(self, select: str | None) -> None:
        return None

    def apply(self, replaced: ReplacedRows | None) -> Outcome:
        return Outcome(table(self._job.target))

    def publish(self, record: Callable[[str], None]) -> None:
        connections = self._dbt.adapter.connections
        if not connections.get_thread_connection().transaction_open:
            connections.begin()
        record(table(self._job.target))  # files can have new dates, and inputs new revisions
        connections.commit()
        self._dbt.run_instead(lambda: self._dbt.finished("OK"))

    def discard(self) -> None:
        self._dbt.adapter.connections.rollback_if_open()
