"""The settings of layergate.yml, and how they are loaded."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from layergate.errors import UserError, did_you_mean
from layergate.project.durations import parse_duration
from layergate.project.yaml_file import Document, Key, read_document

CONFIG_FILE = "layergate.yml"
STATE_DIR = ".layergate"
FILE = "file"
"""The destination that needs no entry under `destinations`."""
INPUTS = ("source", "seed", "snapshot")
"""What a layer can read besides other layers."""
HOLD_THE_LEDGER = ("postgres",)
"""The types of target whose warehouse is the default place of the ledger."""
KEPT_RELEASES = 5
_SECRET = ("alerts", "destinations", "connections")


class UnsetVariable(UserError):
    pass


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Layer(Strict):
    reads: list[str] = []
    temporary: bool = False
    """`layergate expire` drops its unpartitioned tables whole."""


DEFAULT_LAYERS = {
    "buffer": Layer(reads=["source"]),
    "ods": Layer(reads=["source", "buffer"]),
    "dim": Layer(reads=["seed", "ods", "dim", "tmp"]),
    "dwd": Layer(reads=["ods", "dim", "dwd", "tmp"]),
    "tmp": Layer(reads=["ods", "dim", "dwd", "dws", "tmp"], temporary=True),
    "dws": Layer(reads=["dwd", "dim", "dws", "tmp"]),
    "app": Layer(reads=["dws", "dwd", "dim", "tmp"]),
}


Severity = Annotated[  # YAML reads a bare `off` as false
    Literal["error", "warning", "info", "off"], BeforeValidator(lambda value: "off" if value is False else value)
]
Samples = Literal["keys", "rows", "none"]
Level = Literal["A1", "A2", "A3", "A4", "Ax"]
MetaKey = Literal["asset_level", "deadline", "lifecycle", "partition", "release_to", "restate"]
_SEVERITIES: dict[str, Severity] = {"A1": "error", "A2": "error", "A3": "warning", "A4": "warning", "Ax": "info"}


class ReviewSettings(Strict):
    severity: dict[Level, Severity] = {}
    rules: dict[str, Severity] = {}
    fail_on: Literal["error", "warning", "info"] = "info"
    baseline: str = "review-baseline.json"

    def severity_of(self, rule: str, level: Any) -> Severity:
        return self.rules.get(rule) or self.severity.get(level) or _SEVERITIES[level]


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


Duration = Annotated[timedelta, BeforeValidator(parse_duration)]


class AlertRoute(Strict):
    url: str = Field(repr=False)
    levels: Annotated[list[Level], BeforeValidator(_as_list)] = []
    owners: Annotated[list[str], BeforeValidator(_as_list)] = []

    def takes(self, levels: Sequence[str], owners: Sequence[str]) -> bool:
        named = {name.strip().lower() for owner in owners for name in [owner, *owner.split(",")]}
        is_for_owner = not self.owners or any(owner.lower() in named for owner in self.owners)
        return is_for_owner and (not self.levels or any(level in self.levels for level in levels))


def _count_or_time(value: object) -> int | timedelta:
    with suppress(ValueError):
        if (kept := int(str(value)) if str(value).isdecimal() else parse_duration(value)) not in (0, 1):
            return kept
    raise ValueError("should be a number of releases from 2 up, or a length of time such as 400d")


class ReleaseSettings(Strict):
    folder: str = "releases"
    keep: Annotated[int | timedelta, BeforeValidator(_count_or_time)] = KEPT_RELEASES
    target: str | None = None


class MonitorSettings(Strict):
    warn_before: Duration = timedelta(minutes=30)
    hole_after: Duration = timedelta(hours=1)
    """How long a model may wait for a scheduler to load its input."""
    build_every: Duration | None = timedelta(hours=26)


class IncidentSettings(Strict):
    fault_after: Duration = timedelta(hours=4)
    warning_fault_after: Duration = timedelta(days=3)


_SECTIONS = (Layer, ReviewSettings, AlertRoute, ReleaseSettings, MonitorSettings, IncidentSettings)


class Config(Strict):
    timezone: str = "UTC"
    layers: dict[str, Layer] = DEFAULT_LAYERS
    views: Literal["check", "store"] = "check"
    """Under `store`, a view that has a critical rule or a test is built as a table."""
    samples: Samples = "keys"
    """What a failure shows of its rows: the checked columns with the key and the day, whole rows, or nothing."""
    meta_keys: dict[MetaKey, str] = {}
    """Other names for our keys in dbt's `meta`, for a project in which ours already mean something."""
    staging: dict[str, Literal["copy", "omit"]] = {}
    """Whether the tables in which a model is rehearsed get a config of dbt's that layergate does not know."""
    ledger: str = Field(default=f"sqlite:///{STATE_DIR}/ledger.db", repr=False)
    keep_results: Duration = timedelta(days=400)
    """How long `expire` leaves the results of a run in the ledger."""
    review: ReviewSettings = ReviewSettings()
    alerts: list[AlertRoute] = []
    destinations: dict[str, str] = Field(default={}, repr=False)
    connections: dict[str, str] = Field(default={}, repr=False)
    releases: ReleaseSettings = ReleaseSettings()
    monitor: MonitorSettings = MonitorSettings()
    incidents: IncidentSettings = IncidentSettings()

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            hint = did_you_mean(name, sorted(available_timezones()))
            raise ValueError(f"should be a name such as America/New_York.{hint}") from None

    @field_validator("layers")
    @classmethod
    def _read_known_layers(cls, layers: dict[str, Layer]) -> dict[str, Layer]:
        known = [*layers, *INPUTS]
        for name, layer in layers.items():
            for read in layer.reads:
                if read not in known:
                    raise ValueError(f"has `{name}` reading `{read}`, which is no layer.{did_you_mean(read, known)}")
        return layers

    def local(self, moment: datetime, *, to_the_second: bool = False) -> str:
        return moment.astimezone(ZoneInfo(self.timezone)).strftime(f"%Y-%m-%d %H:%M{':%S' * to_the_second} %Z")

    def day_of(self, moment: datetime) -> date:
        return moment.astimezone(ZoneInfo(self.timezone)).date()

    def today(self) -> date:
        return self.day_of(datetime.now(UTC))

    def yesterday(self) -> date:
        """The business day of a build that names none."""
        return self.today() - timedelta(1)


def load_config(root: Path, *uses: str) -> Config:
    """Loads layergate.yml. Of the sections that hold secrets, only those in `uses` need their variables set."""
    if not (root / CONFIG_FILE).is_file():
        raise UserError(f"There is no {CONFIG_FILE} in {root}. Run `layergate init` there, or pass --project-dir.")
    document = read_document(root / CONFIG_FILE, root)
    data = document.data
    if isinstance(data, dict):
        # A key is left empty when the lines under it are commented out.
        given = [key for key, value in data.items() if value is not None or key not in Config.model_fields]
        data = {key: _section(document, key, is_needed=key in uses or key not in _SECRET) for key in given}
    return document.parse(
        Config,
        data,
        known=[key for section in _SECTIONS for key in section.model_fields],
    )


def load_structure(root: Path) -> Config:
    """Loads only the settings that shape dbt's manifest, so that `dbt parse` needs no variable that the others use."""
    document = read_document(root / CONFIG_FILE, root) if (root / CONFIG_FILE).is_file() else None
    if document is None or not isinstance(document.data, dict):
        return Config()
    given = (key for key in ("layers", "views", "meta_keys", "staging") if document.data.get(key) is not None)
    data = {key: with_env_vars(document, document.data[key], key) for key in given}
    return document.parse(Config, data, known=list(Layer.model_fields))


def _section(document: Document, key: str, *, is_needed: bool) -> Any:
    try:
        return with_env_vars(document, document.data[key], key)
    except UnsetVariable:
        if is_needed:
            raise
        return [] if key == "alerts" else document.data[key]  # whose names are still wanted


def with_env_vars(document: Document, value: Any, *keys: Key) -> Any:
    """`value`, which sits under `keys`, with each `{{ env_var(...) }}` filled in."""
    if isinstance(value, dict):
        return {key: with_env_vars(document, member, *keys, key) for key, member in value.items()}
    if isinstance(value, list):
        return [with_env_vars(document, member, *keys, index) for index, member in enumerate(value)]
    if not isinstance(value, str) or not ("{{" in value or "{%" in value):
        return value

    def env_var(name: str, default: str | None = None) -> str:
        found = os.environ.get(name, default)
        if found is None:
            raise UnsetVariable(f"The environment variable {name} is not set.", document.at(*keys))
        return found

    jinja = SandboxedEnvironment(undefined=StrictUndefined)
    jinja.filters.update(dict.fromkeys(["as_text", "as_native", "as_number", "as_bool"], str))
    try:
        return jinja.from_string(value).render(env_var=env_var)
    except (TemplateError, TypeError) as error:
        raise UserError(f"Cannot fill in this value: {error}.", document.at(*keys)) from None
