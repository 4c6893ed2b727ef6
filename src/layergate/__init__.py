"""A layered warehouse framework on dbt, with Great Expectations gates built in."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from great_expectations.core import ExpectationSuite, ExpectationSuiteValidationResult

__version__ = "0.7.0"
__all__ = ["validate"]


def validate(connection: Any, table: str, suite: ExpectationSuite) -> ExpectationSuiteValidationResult:
    """Run a GX suite on a table or view, over a connection to any engine. Results come in the suite's order."""
    from layergate.dbt.engine import installed_engines
    from layergate.rules.evaluation.validation import validate_table  # GX takes seconds to import

    engines = installed_engines()
    for warehouse, timezone in filter(None, (engine.on_connection(connection) for engine in engines)):
        return validate_table(warehouse, timezone, table, suite)
    raise TypeError(
        f"validate(connection, table, suite) needs a connection to {', '.join(engine.name for engine in engines)}, "
        f"and got a {type(connection).__name__}."
    )
