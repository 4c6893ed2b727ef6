"""Who may do what now, among the processes of one target. A lock ends with its process, so it shows which live."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from math import inf
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout

from layergate.errors import UserError

INCIDENTS_SECONDS = 600  # several processes may each have alerts to send
MONITOR_SECONDS = 900
MOST_LOCKS = 500
"""A command that needs more takes the lock of all models, since a server has room for only a few thousand."""
ALL_MODELS = "lock"
_POLL_SECONDS = 0.1


class Keeper(ABC):
    """Where locks are kept. A process gives them up in the reverse of the order in which it took them."""

    is_shared: bool
    """Whether other machines see its locks, and several processes can hold one to read."""

    @abstractmethod
    def attempt(self, exclusive: Collection[str], shared: Collection[str] = ()) -> AbstractContextManager[bool]:
        """Takes all the locks or none, so that no two processes wait for each other."""

    @abstractmethod
    def is_held(self, name: str) -> bool: ...

    def check(self) -> None:  # noqa: B027
        """Raises if this process has lost its locks."""


class Files(Keeper):
    is_shared = False

    def __init__(self, folder: Path, target: str) -> None:
        self._folder, self._target = folder, target

    @contextmanager
    def attempt(self, exclusive: Collection[str], shared: Collection[str] = ()) -> Iterator[bool]:
        with ExitStack() as stack:
            try:
                self._folder.mkdir(exist_ok=True)
                for name in {*exclusive, *shared}:
                    stack.enter_context(FileLock(self._file(name)).acquire(timeout=0))
                    stack.callback(self._forget, name)
                has_all = True
            except Timeout:
                has_all = False
            except OSError as error:
                raise UserError(f"Cannot write to {self._folder}: {error.strerror}.") from None
            yield has_all

    def is_held(self, name: str) -> bool:
        with suppress(UserError):
            if self._file(name).exists():
                with self.attempt([name]) as is_free:
                    return not is_free
        return False

    def _file(self, name: str) -> Path:
        return self._folder / quote(f"{self._target}.{name}", safe="")

    def _forget(self, name: str) -> None:
        if name.startswith("run-"):  # nobody takes it again
            with suppress(OSError):
                self._file(name).unlink()


class Locks:
    def __init__(self, of_ledger: Keeper, of_models: Keeper, target: str) -> None:
        self._ledger, self._models, self._target = of_ledger, of_models, target

    @property
    def are_by_model(self) -> bool:
        return self._models.is_shared

    def running(self, invocation_id: str) -> AbstractContextManager[None]:
        return self._held(self._ledger, [f"run-{invocation_id}"])

    def is_running(self, invocation_id: str) -> bool:
        return self._ledger.is_held(f"run-{invocation_id}")

    @contextmanager
    def writing(
        self, tables: Collection[str] | None = None, reads: Collection[str] = (), say: Callable[[str], None] = print
    ) -> Iterator[None]:
        """Waits until no other process reads or writes these tables, or writes those to read. None stands for all."""
        exclusive, shared = [ALL_MODELS], []
        if tables is not None and self.are_by_model and len(tables) + len(reads) <= MOST_LOCKS:
            exclusive, shared = list(tables), [ALL_MODELS, *reads]
        waiting = f"Another process is building the target {self._target}. This one goes on when that has ended."
        with self._held(self._models, exclusive, shared, on_wait=lambda: say(waiting)):
            with self.reading():  # a monitor sees our lock, and lets the warehouse go
                pass
            yield

    def unwritten(self, tables: Collection[str]) -> AbstractContextManager[bool]:
        """Keeps other processes from writing these tables. It gives False if one is doing so."""
        if len(tables) > MOST_LOCKS:
            return self._models.attempt([ALL_MODELS])
        return self._models.attempt((), [ALL_MODELS, *tables])

    def check(self) -> None:
        self._models.check()

    def is_building(self) -> bool:
        return self._models.is_held(ALL_MODELS)

    def starting(self) -> AbstractContextManager[None]:
        """A build holds it while it creates our own tables and records its run."""
        return self._held(self._models, ["starting"])

    def closing(self) -> AbstractContextManager[None]:
        """It is held while holes are recorded and products are released or rolled back."""
        return self._held(self._ledger, ["closing"])

    def diffing(self) -> AbstractContextManager[None]:
        """It is held by a `diff` that stores tables."""
        return self._held(self._models, ["diffing"])

    def ingesting(self, source: str) -> AbstractContextManager[None]:
        return self._held(self._ledger, [f"ingest-{source}"])

    def reading(self) -> AbstractContextManager[None]:
        """A monitor holds this lock while it has the warehouse open."""
        return self._held(self._models, ["reading"], seconds=MONITOR_SECONDS, holder="A monitor")

    def incidents(self) -> AbstractContextManager[None]:
        """This lock is held while incidents change and alerts are sent, so that no alert is sent twice."""
        return self._held(self._ledger, ["desk"], seconds=INCIDENTS_SECONDS, holder="A monitor or a build")

    @contextmanager
    def _held(
        self,
        keeper: Keeper,
        exclusive: Collection[str],
        shared: Collection[str] = (),
        *,
        seconds: float = inf,
        holder: str = "",
        on_wait: Callable[[], None] | None = None,
    ) -> Iterator[None]:
        started = time.monotonic()
        while True:
            with keeper.attempt(exclusive, shared) as has_all:
                if has_all:
                    yield
                    return
            if (waited := time.monotonic() - started) >= seconds:
                raise UserError(f"{holder} is running on the target {self._target}. Try again when it ends.")
            if on_wait and waited > _POLL_SECONDS:
                on_wait()
                on_wait = None
            time.sleep(min(_POLL_SECONDS + waited / 20, 2))
