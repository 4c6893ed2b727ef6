"""The stage of an engine with transactions: dbt's own materialization runs in one, and is paused for each audit."""

from collections.abc import Callable

from layergate.dbt.materialization import NotBuilt
from layergate.dbt.stages.interceptor import BEFORE_SELECT, NOT_PASSED, Interceptor
from layergate.gate.stage import Candidate, Outcome, Stage
from layergate.partitions.handover import ReplacedRows


class Transaction(Stage):
    def __init__(self, interceptor: Interceptor) -> None:
        self._interceptor, self._job, self._dbt = interceptor, interceptor.job, interceptor.dbt
        self._reached: object = None
        """Where the materialization is paused, or None before its start and after its end."""
        self._cached = self._dbt.context["load_cached_relation"](self._dbt.context["this"])
        self._was_applied = False

    def open(self) -> None:
        self._interceptor.install()
        self._resume()

    def build(self, select: str | None) -> Candidate | None:
        if self._reached is BEFORE_SELECT:
            self._resume(select)
        return self._reached if isinstance(self._reached, Candidate) else None

    def apply(self, replaced: ReplacedRows | None) -> Outcome:
        if isinstance(candidate := self._reached, Candidate):
            self._interceptor.writes.before_candidate_write(candidate)
            self._interceptor.replaced = replaced
            self._resume()
        elif self._was_applied:
            self._resume(NOT_PASSED)
        self._was_applied = True
        assert isinstance(self._reached, Outcome)
        return self._reached

    def publish(self, record: Callable[[str], None]) -> Outcome | None:
        if isinstance(self._reached, Outcome):
            self._interceptor.after_audit_passed()
            record(self._reached.table)
        self._resume()
        return self._reached if isinstance(self._reached, Outcome) else None

    def discard(self) -> None:
        self._interceptor.materialization.cancel()
        self._interceptor.close()
        if not self._interceptor.has_committed:  # dbt's cache of relations knows nothing of a rollback
            self._dbt.adapter.cache_dropped(self._dbt.context["this"])
            if self._cached:
                self._dbt.adapter.cache_added(self._cached)

    def _resume(self, answer: object = None) -> None:
        self._reached = self._interceptor.materialization.resume(answer)
        if self._reached is None and self._dbt.result.status != "success":
            raise NotBuilt(self._dbt.result)
