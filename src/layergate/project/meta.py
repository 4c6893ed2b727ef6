"""Reads the keys that layergate takes from dbt's `meta`. Other keys belong to other tools."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from layergate.errors import Location, UserError
from layergate.project.nodes import LEVELS, NO_LEVEL


@dataclass(frozen=True)
class Meta:
    values: Mapping[str, Any]
    name: str
    where: Location

    @classmethod
    def read(cls, values: Mapping[str, Any], name: str, where: Location, keys: Mapping[Any, str]) -> "Meta":
        """`keys` is `meta_keys`: it maps each of layergate's keys to the name that this project uses for it."""
        renamed = {ours: values[written] for ours, written in keys.items() if written in values}
        return cls({key: value for key, value in values.items() if key not in keys} | renamed, name, where)

    def taken_keys(self, *, is_product: bool) -> Iterator[str]:
        """Yields layergate's keys whose values are invalid, and so probably mean something else in this project."""
        of_products: dict[str, Callable[[], object]] = {"deadline": self.deadline, "release_to": self.release_to}
        of_models: dict[str, Callable[[], object]] = {"lifecycle": self.lifecycle_days, "partition": self.partition}
        for key, read in ({"asset_level": self.level} | (of_products if is_product else of_models)).items():
            try:
                read()
            except UserError:
                yield key

    def owner(self) -> str | None:
        owner = self.values.get("owner")
        if isinstance(owner, Mapping):
            owner = owner.get("name") or owner.get("email")
        return ", ".join(map(str, owner)) if isinstance(owner, list) else str(owner) if owner else None

    def level(self) -> str:
        level = str(self.values.get("asset_level") or NO_LEVEL).strip().capitalize()
        if level not in (*LEVELS, NO_LEVEL):
            raise self._mistake("asset_level", f"one of {', '.join(LEVELS)}")
        return level

    def partition(self) -> str | None:
        column = self.values.get("partition")
        if column is not None and not isinstance(column, str):
            raise self._mistake("partition", "the name of one date or timestamp column")
        return column

    def renamed_from(self) -> str | None:
        name = self.values.get("renamed_from")
        if name is not None and not isinstance(name, str):
            raise UserError(f"`renamed_from` on {self.name} should be the one name that it had before.", self.where)
        return name

    def lifecycle_days(self) -> int | None:
        lifecycle = str(self.values.get("lifecycle", "forever")).strip().lower()
        if lifecycle == "forever":
            return None
        if match := re.fullmatch(r"([1-9]\d{0,4}) ?(d|days?)", lifecycle):
            return int(match[1])
        raise self._mistake("lifecycle", "`forever` or a number of days such as `90d`")

    def restate(self) -> str | None:
        if "restate" not in self.values:
            return None
        reach = str(self.values["restate"]).strip().lower()
        if match := re.fullmatch(r"([1-9]\d{0,4}) ?(d|days?)", reach):
            return f"{match[1]}d"
        if reach not in ("all", "none"):
            raise self._mistake("restate", "`all`, `none` or a number of days such as `30d`")
        return reach

    def deadline(self) -> str | None:
        deadline = self.values.get("deadline")
        if deadline is None:
            return None
        if isinstance(deadline, int) and deadline >= 60:  # dbt's YAML reads an unquoted 9:30 as 570
            deadline = f"{deadline // 60}:{deadline % 60:02}"
        if match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(:00)?", str(deadline).strip()):
            return f"{int(match[1]):02}:{match[2]}"
        raise self._mistake("deadline", 'a time of day such as "09:00"')

    def release_to(self) -> tuple[str, ...]:
        names = self.values.get("release_to") or []
        names = names.split(",") if isinstance(names, str) else names
        if not isinstance(names, list) or not all(isinstance(name, str) and "://" not in name for name in names):
            raise UserError(
                f"`release_to` on {self.name} should list `file` or names under `destinations`.", self.where
            )
        return tuple(dict.fromkeys(name.strip() for name in names))

    def _mistake(self, key: str, expected: str) -> UserError:
        other = f"If it means something else here, put `meta_keys: {{{key}: layergate_{key}}}` in layergate.yml."
        return UserError(f"`{key}: {self.values[key]}` on {self.name} should be {expected}. {other}", self.where)
