"""Asks GX which metrics a rule needs, and finds the SQL for each."""

from dataclasses import dataclass, replace
from typing import Any

from great_expectations.expectations import Expectation

from layergate.rules.instances import as_timestamps, time_bounds
from layergate.rules.metrics.aggregates import AGGREGATES
from layergate.rules.metrics.conditions import condition_sql
from layergate.rules.metrics.domain import Domain, Rows, Unsupported, counted, known
from layergate.rules.metrics.row_metrics import ROW_METRICS, considered_rows, row_test
from layergate.rules.ours.base import LayergateExpectation, Needs
from layergate.warehouse.base import ForRules


@dataclass(frozen=True)
class Plan:
    expectation: Expectation
    needs: Needs
    runtime: dict[str, Any]


def plan(warehouse: ForRules, rows: Rows, expectation: Expectation) -> Plan:
    """Raises `Unsupported` if any of the metrics has no SQL."""
    runtime = {"result_format": expectation.result_format}
    times = time_bounds(expectation)
    for_gx = expectation.copy(update=as_timestamps(times)) if times else expectation
    dependencies = for_gx.get_validation_dependencies(runtime_configuration=runtime)
    domain = Domain(warehouse, rows)
    # Taken from the expectation, as GX drops it from the metrics of expect_column_pair_values_to_be_in_set.
    domain = replace(domain, within=condition_sql(domain, getattr(expectation, "row_condition", None)))
    runtime = {"result_format": dependencies.result_format}
    if isinstance(expectation, LayergateExpectation):
        return Plan(expectation, expectation.needs(domain), runtime)
    measures, own_test = {}, None
    for key, metric in dependencies.metric_configurations.items():
        kwargs, arguments = dict(metric.metric_domain_kwargs), dict(metric.metric_value_kwargs) | times
        name, _, summary = metric.metric_name.rpartition(".")
        if metric.metric_name in AGGREGATES:
            measures[key] = AGGREGATES[metric.metric_name](domain, **(kwargs | arguments))
        elif name not in ROW_METRICS:
            raise Unsupported
        elif summary == "unexpected_count":
            test = row_test(domain, name, kwargs, arguments)
            measures[key] = test.count()
            own_test = test if name == getattr(expectation, "map_metric", None) else own_test
        elif summary == "filtered_row_count":
            measures[key] = counted(considered_rows(domain, name, kwargs)[1])
        else:  # the unexpected values themselves, which are fetched later and only if there are any
            measures[key] = known([] if summary == "unexpected_values" else None)
    return Plan(expectation, Needs(measures, own_test), runtime)
