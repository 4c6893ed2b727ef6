"""Keeps `pii` values out of the errors that dbt prints and logs. An engine quotes the value that it failed on."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from dbt_common.exceptions import CompilationError, DbtRuntimeError

from layergate.dbt.manifest import read_project
from layergate.dbt.output import GateError
from layergate.dbt.privacy import privacy_of
from layergate.gate.outcomes import is_about_the_query, without_values
from layergate.lineage.privacy import Privacy
from layergate.project.config import Config
from layergate.project.graph import Project


class Redaction:
    """For the errors of one node. It reads nothing until there is one."""

    def __init__(self, runner: Any, manifest: Any, known: tuple[Project, Privacy] | None) -> None:
        self._runner, self._manifest, self._known = runner, manifest, known
        self._is_tracing = False

    def applied(self, error: Exception) -> Exception:
        """The error itself, or one that tells only its kind."""
        if isinstance(error, GateError | CompilationError):  # our own words, and Jinja's
            return error
        said = str(error.msg if isinstance(error, DbtRuntimeError) else error)
        if self._is_tracing:  # a query that a macro ran while its model was compiled below
            return DbtRuntimeError(without_values(said))
        project, privacy = self._known = self._known or self._read_project()
        node = self._runner.node
        ids = [node.unique_id] if node.unique_id in project.nodes else node.depends_on_nodes  # a test has no columns
        private = [read for i in ids if (read := project.nodes.get(i)) and privacy.touches_pii(read)]
        if not private:
            return error
        self._is_tracing = True
        try:
            is_harmless = is_about_the_query(said) and not any(privacy.withheld(read).everything for read in private)
        finally:
            self._is_tracing = False
        return error if is_harmless else DbtRuntimeError(without_values(said))

    def _read_project(self) -> tuple[Project, Privacy]:
        config = self._runner.config
        project = read_project(self._manifest, config, Path(config.project_root), Config())
        return project, privacy_of(project, self._manifest, config)


_current: ContextVar[Redaction | None] = ContextVar("redaction", default=None)


@contextmanager
def redacting(runner: Any, manifest: Any, known: tuple[Project, Privacy] | None) -> Iterator[None]:
    """While this thread runs a node. `known` is for an invocation that has read its project already."""
    _guard(type(runner.adapter.connections))
    runner.handle_exception = functools.partial(_handle, runner.handle_exception)
    token = _current.set(Redaction(runner, manifest, known))
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def _redacted_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        redaction = _current.get()
        if not redaction or (safe := redaction.applied(error)) is error:
            raise
        raise safe from None


def _handle(handle: Callable[[Exception, Any], str], error: Exception, context: Any) -> str:
    """For what fails outside a query, such as a Python model. dbt logs the traceback of the error being handled."""
    try:
        with _redacted_errors():
            raise error
    except Exception as safe:
        return handle(safe, context)


@functools.cache
def _guard(connections: Any) -> None:
    """An adapter logs the engine's error in its handler, so ours goes inside that one."""
    adapters_own = connections.exception_handler

    @contextmanager
    def exception_handler(*args: Any, **kwargs: Any) -> Iterator[None]:
        with adapters_own(*args, **kwargs), _redacted_errors():
            yield

    connections.exception_handler = exception_handler
