"""Keeps `pii` values out of the errors that dbt prints and logs. An engine quotes the value that it failed on."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from dbt_common.exceptions import CompilationError, DbtRuntimeError

from layergate.dbt.engine import Engine, engine_of
from layergate.dbt.output import GateError
from layergate.errors import UserError
from layergate.gate.outcomes import without_values

MayShow = Callable[[str], bool]
"""Whether an error's message can be shown whole."""

_redacting: ContextVar[tuple[Engine, MayShow] | None] = ContextVar("redacting", default=None)


@contextmanager
def redacting(adapter: Any, may_show: MayShow) -> Iterator[None]:
    """Redacts the errors of the queries that this thread runs through dbt, and any other that leaves the block."""
    _guard(adapter.ConnectionManager)
    token = _redacting.set((engine_of(adapter), may_show))
    try:
        with _redacted_errors():
            yield
    finally:
        _redacting.reset(token)


def run_redacted(run: Callable[[], Any], runner: Any, may_show: MayShow) -> Any:
    """Runs a node with redaction, including the errors that dbt's runner catches and logs by itself."""
    dbts_own = runner.handle_exception

    def handle_exception(error: Exception, context: Any) -> str:
        try:
            with _redacted_errors():
                raise error
        except Exception as safe:
            return dbts_own(safe, context)

    runner.handle_exception = handle_exception
    with redacting(runner.adapter, may_show):
        return run()


def engine_message(engine: Engine, error: BaseException) -> str:
    """dbt wraps a driver's error, whose message alone may not say what kind of error it is."""
    cause: BaseException | None = error
    while cause:
        if found := engine.query_error(cause):
            return str(found)
        cause = cause.__cause__
    return str(error.msg if isinstance(error, DbtRuntimeError) else error)


@contextmanager
def _redacted_errors() -> Iterator[None]:
    try:
        yield
    except (UserError, GateError, CompilationError):  # our own words, and Jinja's
        raise
    except Exception as error:
        if not (redaction := _redacting.get()):
            raise
        engine, may_show = redaction
        if may_show(said := engine_message(engine, error)):
            raise
        raise DbtRuntimeError(without_values(said)) from None


@functools.cache
def _guard(connections: Any) -> None:
    """Wraps the adapter's exception handler, so that an error is redacted before the adapter logs it."""
    adapters_own = connections.exception_handler

    @contextmanager
    def exception_handler(*args: Any, **kwargs: Any) -> Iterator[None]:
        with adapters_own(*args, **kwargs), _redacted_errors():
            yield

    connections.exception_handler = exception_handler
