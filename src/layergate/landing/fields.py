"""Matches the columns of a file to those that the source declares, by name."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from layergate.errors import did_you_mean
from layergate.landing.problems import BadFile
from layergate.project.files import ColumnReading, Files


@dataclass(frozen=True)
class Field:
    name: str
    type: str = "VARCHAR"
    reading: ColumnReading = field(default_factory=ColumnReading)


def folded(name: str) -> str:
    """`Order ID`, `order_id` and `OrderId` are one name."""
    plain = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"(?<=[^\s_-])[\s_-]+(?=[^\s_-])", "", plain)


class Layout:
    """What a source declares. It gathers the names that files hold besides."""

    def __init__(self, spec: Files, fields: Sequence[Field], *, is_guessed: bool = False) -> None:
        self.spec = spec
        self.fields = fields
        self.is_guessed = is_guessed
        """By `layergate new`, so no declared type stands in the way of a row that is not data."""
        self.undeclared: set[str] = set()
        self.from_folders: set[str] = set()
        """The columns that the folders of the file being read give."""
        names = [(name, f) for f in fields for name in f.reading.aliases] + [(f.name, f) for f in fields]
        self._known = {folded(name): f for name, f in names} | dict(names)

    def field(self, name: str) -> Field | None:
        return self._known.get(name) or self._known.get(folded(name))

    def path_key(self, key: str) -> str:
        """How a `json_path` spells a key that a line writes in any letter case."""
        declared = [part for field in self.fields for part in field.reading.json_path]
        return key if key in declared else next((part for part in declared if part.lower() == key.lower()), key)

    def match(self, names: Sequence[str], line: int | None = None, *, complete: bool = True) -> dict[str, str]:
        """Each declared name that is present, with the file's own spelling of it."""
        found: dict[str, str] = {}
        strangers = []
        for name in names:
            known = self.field(name)
            if known and known.name in found:
                raise BadFile(f"The column `{known.name}` is there twice.", line)
            if known:
                found[known.name] = name
            else:
                strangers.append(name)
        needed = (f.name for f in self.fields if not f.reading.optional and not f.reading.json_path)
        missing = [name for name in needed if name not in found and name not in self.from_folders]
        if missing and complete:
            hint = did_you_mean(missing[0], strangers).replace("Choose from", "It has instead")
            fix = "list the new name under its `meta.aliases`" if strangers else "mark it `meta.optional`"
            others = f", and so is {', '.join(f'`{name}`' for name in missing[1:])}" if missing[1:] else ""
            raise BadFile(
                f"The column `{missing[0]}` is missing{others}.{hint} Repair the file, or {fix} in the source.", line
            )
        self.undeclared.update(set(strangers) - {key for f in self.fields for key in f.reading.json_path[:1]})
        return found
