"""A project's copy of the layer macros. Each file's first line names the version that wrote it."""

import re
from pathlib import Path

from layergate import __version__
from layergate.errors import Location, UserError

OLDEST_THAT_LOAD = "0.3.0"
"""The layer macros of earlier versions would build wrongly."""
_FIX = "Run `layergate init` to renew them."


def version_of(file: Path) -> str | None:
    stamp = re.match(rb"\W*layergate (\d+\.\d+\.\d+)", file.read_bytes()) if file.is_file() else None
    return stamp[1].decode() if stamp else None


def check_macros(folder: Path, root: Path, *, needs_newest: bool) -> str | None:
    """Refuses a copy that would build wrongly. Returns a warning for one that is merely old."""
    stamps = {file: stamp for file in sorted(folder.glob("*.sql")) if (stamp := version_of(file))}
    for file, stamp in sorted(stamps.items(), key=lambda item: _number(item[1])):
        if stamp != __version__:
            problem = f"These macros are from layergate {stamp}, and {__version__} is installed."
            where = Location(file.relative_to(root).as_posix())
            if _number(stamp) > _number(__version__):
                raise UserError(f"{problem} Upgrade layergate.", where)
            if needs_newest and _number(stamp) < _number(OLDEST_THAT_LOAD):
                raise UserError(f"{problem} {_FIX}", where)
            return f"{where}: {problem} {_FIX}"
    return None


def is_older(stamp: str | None) -> bool:
    return stamp is not None and _number(stamp) < _number(__version__)


def _number(version: str) -> list[int]:
    return list(map(int, version.split(".")))
