"""Matches the columns of a file to those that the source declares, by name."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field

from layergate.errors import did_you_mean
from layergate.landing.problems import BadFile
from layergate.project.files import ColumnReading, Files
from layergate.text import folded
from layergate.warehouse.columns import Column


@dataclass(frozen=True)
class Field:
    name: str
    type: str = "VARCHAR"
    reading: ColumnReading = field(default_factory=ColumnReading)

    @property
    def column(self) -> Column:
        return Column(self.name, self.type)


class Layout:
    """What a source declares, and what the file that is being read holds besides."""

    def __init__(self, spec: Files, fields: Sequence[Field], guessed: Set[str] | None = None) -> None:
        self.spec = spec
        self.fields = fields
        self.guessed = guessed
        """For `layergate new`, the columns that have no type yet."""
        names = [(name, f) for f in fields for name in f.reading.aliases] + [(f.name, f) for f in fields]
        self._known = {folded(name): f for name, f in names} | dict(names)
        self.key = [found.name for name in spec.key if (found := self.field(name))]
        self.some_names = ", ".join(f.name for f in fields[:4]) + "…" * (len(fields) > 4)
        self.start_file()

    def start_file(self) -> None:
        self.from_folders: Set[str] = set()
        """The columns that the file's folders give."""
        self.undeclared: set[str] = set()
        self.notes: list[str] = []
        """Each follows the file's name."""
        self.uses_formatting = False
        """Whether a merged range, a number format or a named table has decided a value or a row."""

    def field(self, name: str) -> Field | None:
        return self._known.get(name) or self._known.get(folded(name))

    def nulls(self, field: Field) -> Sequence[str]:
        return self.spec.nulls if field.reading.nulls is None else field.reading.nulls

    def is_needed(self, field: Field) -> bool:
        return not (field.reading.optional or field.reading.json_path or field.name in self.from_folders)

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
        missing = [f.name for f in self.fields if self.is_needed(f) and f.name not in found]
        if missing and complete:
            hint = did_you_mean(missing[0], strangers).replace("Choose from", "It has instead")
            fix = "list the new name under its `meta.aliases`" if strangers else "mark it `meta.optional`"
            others = f", and so is {', '.join(f'`{name}`' for name in missing[1:])}" if missing[1:] else ""
            raise BadFile(
                f"The column `{missing[0]}` is missing{others}.{hint} Repair the file, or {fix} in the source.", line
            )
        self.undeclared.update(set(strangers) - {key for f in self.fields for key in f.reading.json_path[:1]})
        return found
