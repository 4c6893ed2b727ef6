"""The route of a loaded model that has nothing to do. It leaves the table alone."""

from typing import Any

from layergate.dbt.route import Route, as_materialization
from layergate.gate.audit import Audit


class Idle(Route):
    def __init__(self, adapter: Any, audit: Audit) -> None:
        self._adapter, self._audit = adapter, audit

    def install(self, context: dict[str, Any], macro: Any) -> Any:
        def materialize() -> Any:
            connections = self._adapter.connections
            self._audit.skip()
            if not connections.get_thread_connection().transaction_open:
                connections.begin()
            self._audit.record_load()  # files can have new dates, and inputs new revisions
            connections.commit()
            self.has_committed = True
            context["store_raw_result"]("main", message="OK", code="OK", rows_affected=0)
            return {"relations": [context["this"].incorporate(type="table")]}

        return as_materialization(materialize, context, macro)

    def abandon(self) -> None:
        self._adapter.connections.rollback_if_open()
