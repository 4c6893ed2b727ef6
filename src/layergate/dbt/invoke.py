"""Runs dbt inside this process, for the commands that need it."""

import io
import json
import os
from collections.abc import Sequence
from contextlib import redirect_stdout
from contextvars import ContextVar, copy_context
from pathlib import Path
from typing import TYPE_CHECKING, Any

from layergate.errors import UserError
from layergate.partitions.window import Window
from layergate.project.config import Config
from layergate.project.graph import Project
from layergate.project.nodes import Relation
from layergate.project.place import Place

if TYPE_CHECKING:
    from layergate.dbt.parsed import Parsed

chosen_days: ContextVar[Window | None] = ContextVar("chosen_days", default=None)
"""The days to build. Passing them as --vars would make dbt parse the whole project again."""

accepts_loss: ContextVar[bool] = ContextVar("accepts_loss", default=False)
resumed: ContextVar[str | None] = ContextVar("resumed", default=None)
"""The held product that this build is to release."""
QUIET = ["--log-level", "none", "--log-level-file", "none", "--no-write-json"]


def run_dbt(
    place: Place,
    arguments: Sequence[str],
    window: Window | None = None,
    manifest: Any = None,
    listeners: Sequence[Any] = (),
) -> Any:
    os.environ.setdefault("DBT_SEND_ANONYMOUS_USAGE_STATS", "false")
    from dbt.cli.main import dbtRunner

    token = chosen_days.set(window)
    try:
        return dbtRunner(manifest, list(listeners)).invoke([*arguments, *place.dbt_flags()])
    finally:
        chosen_days.reset(token)


def build(
    place: Place,
    flags: Sequence[str],
    window: Window | None = None,
    *,
    accept_loss: bool = False,
    resuming: str | None = None,
    manifest: Any = None,
) -> int:
    """Runs `dbt build`, and returns its exit status."""
    from dbt.cli.exceptions import DbtUsageException

    context = copy_context()
    context.run(accepts_loss.set, accept_loss)
    context.run(resumed.set, resuming)
    outcome = context.run(run_dbt, place, ["build", *flags], window, manifest)
    if isinstance(outcome.exception, DbtUsageException):  # dbt has printed any other
        raise UserError(str(outcome.exception))
    return 0 if outcome.success else 2 if outcome.exception else 1


def parse_project(place: Place, config: Config, flags: Sequence[str] = ()) -> "Parsed":
    """Parses the project without connecting to the warehouse, so it works while a build holds the lock."""
    from layergate.dbt.parsed import Parsed

    return Parsed(_quietly(place, "parse", *flags), place.root, config)


def parse_unconfigured(place: Place) -> tuple[Project, set[str]]:
    """Parses a project without layergate.yml, and also returns our `meta` keys that it uses for something else."""
    from layergate.dbt.connection import last_engine
    from layergate.dbt.manifest import read_project, taken_meta_keys

    manifest = _quietly(place, "parse")
    taken = taken_meta_keys(manifest)
    config = Config.model_validate({"layers": {}, "meta_keys": dict.fromkeys(taken, "")})
    return read_project(manifest, last_engine().adapter.config, place.root, config), taken


def selected_ids(place: Place, flags: Sequence[str], parsed: "Parsed") -> set[str]:
    with redirect_stdout(io.StringIO()):
        listed = _quietly(
            place, "ls", "--output", "json", "--output-keys", "unique_id", *flags, manifest=parsed.manifest
        )
    parsed.follow_dbt()
    parsed.runtime_config.load_dependencies()  # having parsed nothing, it lacks the packages that hold macros
    return {json.loads(line)["unique_id"] for line in listed}


def _quietly(place: Place, *arguments: str, manifest: Any = None) -> Any:
    outcome = run_dbt(place, [*arguments, *QUIET], manifest=manifest)
    if not outcome.success:
        raise UserError(f"dbt cannot read the project. {outcome.exception}")
    return outcome.result


def state_folder(state: Path) -> Path:
    folder = (state.parent if state.name == "manifest.json" else state).resolve()
    if not (folder / "manifest.json").is_file():
        raise UserError(
            f"There is no manifest.json in {folder}. Run `dbt parse` on the earlier version, and keep its target/."
        )
    return folder


def tables_in_state(folder: Path) -> dict[str, Relation]:
    """Where each node is in the target that wrote this manifest. Call it after dbt has accepted that."""
    nodes = json.loads((folder / "manifest.json").read_bytes())["nodes"]
    return {i: Relation(n["database"], n["schema"], n["alias"]) for i, n in nodes.items() if n.get("relation_name")}
