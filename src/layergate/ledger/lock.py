"""One build at a time for each target. The system frees the lock when a build dies, which is how we know it did."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout

from layergate.errors import UserError
from layergate.project.config import STATE_DIR

WAIT_SECONDS = 5
INCIDENTS_SECONDS = 90  # longer than sending alerts can take
MONITOR_SECONDS = 900


class BuildLock:
    def __init__(self, root: Path, target: str) -> None:
        self._target = target
        self._file = root / STATE_DIR / f"{quote(target, safe='')}.lock"

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._locked("lock", WAIT_SECONDS, "Another build"):
            with self.reading():  # a monitor sees our lock, and lets the warehouse go
                pass
            yield

    def reading(self) -> AbstractContextManager[None]:
        """A monitor holds this lock while it has the warehouse open."""
        return self._locked("reading", MONITOR_SECONDS, "A monitor")

    def incidents(self) -> AbstractContextManager[None]:
        """This lock is held while incidents change and alerts are sent, so that no alert is sent twice."""
        return self._locked("desk", INCIDENTS_SECONDS, "A monitor or a build")

    @contextmanager
    def _locked(self, suffix: str, seconds: int, holder: str) -> Iterator[None]:
        lock = FileLock(self._file.with_suffix(f".{suffix}"))
        try:
            self._file.parent.mkdir(exist_ok=True)
            lock.acquire(timeout=seconds)
        except Timeout:
            raise UserError(f"{holder} of the target {self._target} is running. Try again when it ends.") from None
        except OSError as error:
            raise UserError(f"Cannot write to {self._file.parent}: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()

    def is_held(self) -> bool:
        try:
            with FileLock(self._file).acquire(timeout=0):
                return False
        except Timeout:
            return True
        except OSError:
            return False
