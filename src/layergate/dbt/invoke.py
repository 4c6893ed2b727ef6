"""Runs dbt inside this process, for the commands that need it."""

import os
from collections.abc import Sequence
from typing import Any

from layergate.errors import UserError
from layergate.project.config import Config
from layergate.project.graph import Project
from layergate.project.place import Place


def run_dbt(place: Place, arguments: Sequence[str]) -> Any:
    os.environ.setdefault("DBT_SEND_ANONYMOUS_USAGE_STATS", "false")
    from dbt.cli.main import dbtRunner

    return dbtRunner().invoke([*arguments, *place.dbt_flags()])


def parse_project(place: Place, config: Config) -> Project:
    """Needs no connection to the warehouse, so it works while a build holds it."""
    from layergate.dbt.manifest import read_project

    outcome = run_dbt(place, ["parse", "--log-level", "none", "--log-level-file", "none", "--no-write-json"])
    if not outcome.success:
        raise UserError(f"dbt cannot read the project. {outcome.exception}")
    return read_project(outcome.result, place.root, config)
