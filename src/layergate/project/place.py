"""Finds a project and its dbt target as dbt would, without importing dbt."""

import os
from collections import UserDict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from layergate.errors import UserError, did_you_mean
from layergate.project.config import HOLD_THE_LEDGER, with_env_vars
from layergate.project.copies import home_of
from layergate.project.yaml_file import read_document

DBT_PROJECT_FILE = "dbt_project.yml"


@dataclass(frozen=True)
class Place:
    """The three options that every command takes."""

    project_dir: Path | None = None
    profiles_dir: Path | None = None
    target: str | None = None

    @property
    def root(self) -> Path:
        given = self.project_dir or _env("PROJECT_DIR")
        for folder in [Path(given).resolve()] if given else [Path.cwd(), *Path.cwd().parents]:
            if (folder / DBT_PROJECT_FILE).is_file():
                return home_of(folder)
        where = given or "this folder or above it"
        raise UserError(f"There is no {DBT_PROJECT_FILE} in {where}. Pass --project-dir, or run `layergate init`.")

    @property
    def profiles(self) -> Path:
        given = self.profiles_dir or _env("PROFILES_DIR")
        if given:
            return Path(given).resolve()
        nearby = (folder for folder in (self.root, Path.cwd()) if (folder / "profiles.yml").is_file())
        return next(nearby, Path.home() / ".dbt")

    def project_name(self) -> str:
        return str(_setting(self.root / DBT_PROJECT_FILE, self.root, "name"))

    def profile(self) -> Mapping[str, Any]:
        """The target's settings, if its warehouse is one that can hold the ledger. No other's variables need be set."""
        file, keys = self.profiles / "profiles.yml", (self.profile_name(), "outputs", self.target_name())
        if not file.is_file() or _setting(file, self.root, *keys, "type") not in HOLD_THE_LEDGER:
            return {}
        return _Settings(
            {name: partial(_setting, file, self.root, *keys, name) for name in _setting(file, self.root, *keys)}
        )

    def profile_name(self) -> str:
        return _env("PROFILE") or _setting(self.root / DBT_PROJECT_FILE, self.root, "profile") or ""

    def target_name(self) -> str:
        given, profile = self.target or _env("TARGET"), self.profile_name()
        file = self.profiles / "profiles.yml"
        if not file.is_file():
            if given:
                return given
            raise UserError(f"There is no profiles.yml in {self.profiles}. Pass --profiles-dir or --target.")
        target = given or _setting(file, self.root, profile, "target") or "default"
        outputs = _setting(file, self.root, profile, "outputs")
        if isinstance(outputs, dict) and target not in outputs:
            raise UserError(f"The profile {profile} has no target `{target}`.{did_you_mean(target, outputs)}")
        return target

    def dbt_flags(self) -> list[str]:
        target = ["--target", self.target] if self.target else []
        return ["--project-dir", str(self.root), "--profiles-dir", str(self.profiles), *target]


def _env(name: str) -> str | None:
    return os.environ.get(f"DBT_ENGINE_{name}") or os.environ.get(f"DBT_{name}")


class _Settings(UserDict[str, Any]):
    """Fills in only those that are read, since the others may use Jinja that only dbt knows."""

    def __getitem__(self, name: str) -> Any:
        return self.data[name]()


def _setting(file: Path, root: Path, *keys: str) -> Any:
    document = read_document(file, root, repeats_allowed=True)
    value = document.written
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return with_env_vars(document, value, *keys) if isinstance(value, str) else value
