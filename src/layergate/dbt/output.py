"""Prints through dbt, so that our messages reach its log files, log formats and run_results.json."""

from collections.abc import Iterator
from contextlib import contextmanager

from dbt_common.events.base_types import EventLevel
from dbt_common.events.functions import fire_event
from dbt_common.events.types import Note
from dbt_common.exceptions import DbtRuntimeError

from layergate.errors import UserError


class GateError(DbtRuntimeError):
    """A dbt error that is printed as it is, without dbt's heading and indentation."""

    def __str__(self) -> str:
        return str(self.msg)


@contextmanager
def as_dbt_errors() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise GateError(str(error)) from None


def warn(message: str) -> None:
    fire_event(Note(msg=message), level=EventLevel.WARN)


def inform(message: str) -> None:
    fire_event(Note(msg=message), level=EventLevel.INFO)
