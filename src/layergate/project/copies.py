"""Schedulers run dbt in a temporary copy of a project, where whatever we write is lost."""

import re
from pathlib import Path
from tempfile import gettempdir


def home_of(folder: str | Path) -> Path:
    """The project's own folder. Cosmos runs dbt in a temporary one, whose entries are links to the project's."""
    root = Path(folder).resolve()
    settings = root / "dbt_project.yml"
    return settings.resolve().parent if settings.is_symlink() and is_temporary(root) else root


def is_temporary(path: Path) -> bool:
    """Whether it lies in a folder that Python's `tempfile` has named, or in Dagster's copy of a project."""
    folders = Path(gettempdir()).resolve()
    is_made_up = path.is_relative_to(folders) and re.match(r"tmp\w{8}(/|$)", path.relative_to(folders).as_posix())
    return bool(is_made_up) or ".local_defs_state" in path.parts
