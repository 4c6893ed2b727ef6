"""Runs measures: all the aggregates in one scan, and each query once."""

from collections.abc import Iterable
from typing import Any

from layergate.rules.metrics.domain import Day, Measure, Rows
from layergate.warehouse.base import QueryError, Warehouse


class MetricValues:
    def __init__(self, warehouse: Warehouse, rows: Rows, measures: Iterable[Measure]) -> None:
        self._warehouse = warehouse
        self._rows = rows
        self._values: dict[str, dict[Day, Any]] = {}
        self._errors: dict[str, QueryError] = {}
        wanted = {measure.sql: measure.is_query for measure in measures if measure.sql}
        if aggregates := [sql for sql, is_query in wanted.items() if not is_query]:
            self._scan(aggregates)
        for query in (sql for sql, is_query in wanted.items() if is_query):
            try:
                self._values[query] = {day: rest if rest[1:] else rest[0] for day, *rest in warehouse.rows(query)}
            except QueryError as error:
                self._errors[query] = error

    def get(self, measure: Measure, day: Day) -> Any:
        if measure.sql in self._errors:
            raise self._errors[measure.sql]
        return measure.finish(self._values[measure.sql].get(day) if measure.sql else None)

    def _scan(self, aggregates: list[str], cause: QueryError | None = None) -> None:
        grouping = " group by 1" if self._rows.day else ""
        try:
            found = self._warehouse.rows(
                f"select {self._rows.day_or_null}, {', '.join(aggregates)} from {self._rows.source}{grouping}"
            )
        except QueryError as error:
            if len(aggregates) == 1:
                self._errors[aggregates[0]] = cause if cause and error.is_aborted_transaction else error
            else:  # one bad rule must not fail the others
                for aggregate in aggregates:
                    self._scan([aggregate], error)
            return
        for position, aggregate in enumerate(aggregates, start=1):
            self._values[aggregate] = {row[0]: row[position] for row in found}
