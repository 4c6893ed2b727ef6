"""Resolves the paths of a target's DuckDB files."""

from pathlib import Path
from typing import Any

from layergate.errors import UserError
from layergate.project.copies import home_of
from layergate.project.place import DBT_PROJECT_FILE


def anchor_paths(config: Any) -> None:
    """Resolves a relative `path` from the project root. dbt-duckdb would create a warehouse in each working folder."""
    credentials, root = config.credentials, home_of(config.project_root)
    for database in [credentials, *(credentials.attach or ())]:
        if ":" in database.path or database.path.startswith("~") or not database.path:
            continue
        nearby, own = Path(database.path).resolve(), (root / database.path).resolve()
        if nearby == own:
            continue
        if nearby.exists() and not Path(DBT_PROJECT_FILE).exists():  # another project's file is not meant
            raise UserError(
                f"`path: {database.path}` in profiles.yml could mean the project's {own} or this folder's {nearby}. "
                f"Make the path absolute, run from {root}, or move this folder's file away."
            )
        database.path = str(root / database.path)
