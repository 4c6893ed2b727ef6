"""Runs measures: all the aggregates in one scan, and each query once."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from layergate.rules.metrics.domain import Day, Measure, Rows
from layergate.warehouse.base import ForRules, QueryError


class MetricValues:
    def __init__(self, warehouse: ForRules, rows: Rows, measures: Iterable[Measure]) -> None:
        self._warehouse = warehouse
        self._rows = rows
        self._values: dict[str, dict[Day, Any]] = {}
        self._errors: dict[str, QueryError] = {}
        wanted = {measure.sql: measure for measure in measures if measure.sql}
        if aggregates := [sql for sql, measure in wanted.items() if not measure.is_query]:
            self._scan(aggregates)
        for query in (sql for sql, measure in wanted.items() if measure.is_query):
            try:
                self._values[query] = _by_day(warehouse.rows(query), wanted[query])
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


def _by_day(rows: list[tuple[Any, ...]], measure: Measure) -> dict[Day, Any]:
    if not measure.is_list:
        return {day: rest if rest[1:] else rest[0] for day, *rest in rows}
    lists: dict[Day, Any] = defaultdict(list)
    for day, member in sorted(rows, key=lambda row: row[1]):
        lists[day].append(member)
    return lists
