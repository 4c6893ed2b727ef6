"""Lets code that calls back, such as dbt's materialization, be run one step at a time."""

from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from greenlet import greenlet


class Pausable:
    """Runs a function on this thread, and so on dbt's connection, until it calls `pause` or ends."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._running = greenlet(lambda _: function())
        self._running.gr_context = copy_context()

    def resume(self, answer: Any = None) -> Any:
        """Runs the function to its next pause and returns that value, or None if it ends. Its errors propagate."""
        return self._running.switch(answer)

    def pause(self, reached: Any) -> Any:
        """Pauses the function, which calls this itself. Returns the value that is passed to `resume`."""
        assert self._running.parent is not None
        return self._running.parent.switch(reached)

    def cancel(self) -> None:
        """Unwinds the function from where it is paused. No `except Exception` can stop that."""
        if self._running:
            self._running.throw()
