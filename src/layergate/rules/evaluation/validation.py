"""`layergate.validate`: the gate's engine behind GX's own suite and result objects."""

import re
import warnings

from great_expectations.core import ExpectationSuite, ExpectationSuiteValidationResult, ExpectationValidationResult
from great_expectations.expectations import Expectation
from great_expectations.validator.validation_statistics import calc_validation_statistics

from layergate.errors import UserError
from layergate.rules.evaluation.judging import judge
from layergate.rules.metrics.domain import OtherTable, Rows, sql_column
from layergate.rules.rule import Rule, default_id
from layergate.rules.verdict import Verdict
from layergate.warehouse.base import ForRules, QueryError
from layergate.warehouse.sql import quote

_USAGE = "validate(connection, table, suite)"


def validate_table(
    warehouse: ForRules, timezone: str, name: str, suite: ExpectationSuite
) -> ExpectationSuiteValidationResult:
    for given, kind in ((name, str), (suite, ExpectationSuite)):
        if not isinstance(given, kind):
            raise TypeError(f"{_USAGE} needs a {kind.__name__}, and got a {type(given).__name__}.")
    source = _table(warehouse, name)
    rows = Rows(source, warehouse.columns(source), timezone, tables=lambda other: OtherTable(_table(warehouse, other)))
    rules = [Rule(default_id(expectation), _with_parameters(expectation, suite)) for expectation in suite.expectations]
    with warehouse.scratch():
        results = [_result(verdict) for verdict in judge(warehouse, rows, rules, with_values=True)]
    statistics = calc_validation_statistics(results)._asdict()
    return ExpectationSuiteValidationResult(
        success=statistics.pop("success"),
        results=results,
        suite_name=suite.name,
        suite_parameters=suite.suite_parameters,
        statistics=statistics,
    )


def _table(warehouse: ForRules, name: str) -> str:
    """`name` is a table's own name, or a dotted one whose parts may be quoted."""
    parts = [sql_column(part) or part for part in re.findall(r'(?:"(?:[^"]|"")*"|[^."])+', name)]
    for source in dict.fromkeys([".".join(map(quote, parts)), quote(name)]):
        try:
            warehouse.columns(source)
        except QueryError as error:
            problem = error
        else:
            return source
    raise UserError(f"Cannot read the table `{name}`. {problem}")


def _with_parameters(expectation: Expectation, suite: ExpectationSuite) -> Expectation:
    if not expectation.suite_parameter_options:
        return expectation
    configuration = expectation.configuration
    configuration.process_suite_parameters(suite.suite_parameters or {})
    with warnings.catch_warnings(action="ignore"):
        return configuration.to_domain_obj()


def _result(verdict: Verdict) -> ExpectationValidationResult:
    error = verdict.error
    return ExpectationValidationResult(
        success=verdict.success,
        expectation_config=verdict.rule.expectation.configuration,
        result={} if error else dict(verdict.findings[None].result),
        exception_info={
            "raised_exception": error is not None,
            "exception_message": error and str(error),
            "exception_traceback": None,
        },
    )
