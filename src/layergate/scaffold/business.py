"""The files that `layergate new` writes for one table of one business."""

import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from layergate.errors import UserError
from layergate.landing.fields import Field
from layergate.landing.loader import RESERVED
from layergate.landing.values import NULL_SPELLINGS
from layergate.project.config import Config
from layergate.project.files import DELETE_FLAGS, LOGS, Files, Ingest
from layergate.scaffold.spelling import SUITE_HEADING, as_yaml
from layergate.text import digest, folded
from layergate.warehouse.sql import literal, quote

if TYPE_CHECKING:
    from layergate.landing.inference import Inferred

TAKEN = (*RESERVED, "_op", "_position", "_order", "_state", "_first_dt", "_origins")
"""Names that the macros use for columns of their own."""
_IS_TRUE = "lower(cast({} as varchar)) in ('true', 't', 'yes', 'y', '1')"
_IS_SET = f"trim(cast({{}} as varchar)) not in ({', '.join(map(literal, ['', *NULL_SPELLINGS]))})"
"""Until its first delete the column is declared as text, where an empty string or the word NULL is a value."""
_IS_DELETE = dict(zip(DELETE_FLAGS, (_IS_TRUE, "{} = 'd'", _IS_TRUE, _IS_SET, _IS_SET), strict=True))
LONGEST_NAME = 63
"""In bytes, on PostgreSQL. No other warehouse has shorter ones."""


def delete_flag(fields: Sequence[Field]) -> Field | None:
    return next((field for name in DELETE_FLAGS for field in fields if _own_name(field) == name), None)


def _own_name(field: Field) -> str:
    return [field.name, *field.reading.json_path][-1].lower()


@dataclass(frozen=True)
class NewColumn:
    field: Field
    standard: str
    """Its name from the ODS on."""
    is_pii: bool


@dataclass(frozen=True)
class Business:
    name: str
    table: str
    inferred: "Inferred"
    history: bool
    date_column: str | None
    """As the files spell it."""
    config: Config
    models_dir: str
    keywords: frozenset[str]
    system_columns: frozenset[str]
    ingest: Ingest | None = None

    @property
    def spec(self) -> Files:
        return self.inferred.spec

    @cached_property
    def columns(self) -> dict[str, NewColumn]:
        """By their names in the files."""
        unusable = {*RESERVED, *self.system_columns, ""}
        taken = {*TAKEN, *unusable, *(["valid_from", "valid_to"] if self.history else [])}
        in_files, columns = {folded(field.name) for field in self.inferred.fields}, {}
        for field in self.inferred.fields:
            spelled = field.name
            is_renamed = spelled.strip().lower() in unusable or len(spelled.encode()) > LONGEST_NAME
            name = _shortened(_standard(spelled))
            while name in taken or (is_renamed and folded(name) in in_files - {folded(spelled)}):
                name = _shortened(f"source_{name.strip().lstrip('_')}")
            taken.add(name)
            if is_renamed:
                aliases = field.reading.aliases or [spelled] * (not field.reading.json_path)
                field = Field(name, field.type, field.reading.model_copy(update={"aliases": aliases}))
            columns[spelled] = NewColumn(field, name, spelled in self.inferred.pii)
        return columns

    @cached_property
    def layers(self) -> tuple[str, str, str]:
        """Where the buffer, the ODS model and the zipper go, among the project's own layers."""
        layers = self.config.layers

        def reading(upstream: str, preferred: str) -> str | None:
            readers = [name for name, layer in layers.items() if upstream in layer.reads and name != upstream]
            facts = [name for name in readers if not layers[name].temporary and "seed" not in layers[name].reads]
            return preferred if preferred in readers else next(iter(facts or readers), None)

        if (buffer := reading("source", "buffer")) is None:
            raise UserError("No layer in layergate.yml reads `source`. Add it to the `reads` of your first layer.")
        ods = reading(buffer, "ods") or buffer
        return buffer, ods, reading(ods, "dwd") or ods

    def files(self) -> dict[str, str]:
        buffer_layer, ods_layer, zipper_layer = self.layers
        subject = f"{self.name}_{self.table}"
        buffer = f"{buffer_layer}_{subject}" + ("_files" if buffer_layer == ods_layer else "")
        names = {"buffer": buffer, "ods": f"{ods_layer}_{subject}", "zipper": f"{zipper_layer}_{subject}_zip"}
        names["changes"] = f"{names['ods']}_changes"
        names["by_day"] = f"{zipper_layer}_{subject}" + ("_by_day" if zipper_layer == ods_layer else "")
        day, columns = "dt", list(self.columns.values())
        while day in {name.lower() for column in columns for name in (column.field.name, column.standard)}:
            day = f"_{day}"
        key = [self.columns[name].standard for name in self.spec.key]
        facts = names | {"new": self, "day": day, "key": key, "is_log": self.spec.format in LOGS}
        facts |= {"columns": columns, "business_date": self.columns.get(self.date_column or "")}
        facts["skips_quiet_days"] = bool(self.ingest and (self.ingest.cursor or self.ingest.topic))
        flag = delete_flag(self.inferred.fields)
        facts["is_delete"] = flag and _IS_DELETE[_own_name(flag)].format(self._sql(self.columns[flag.name].standard))
        stated = {"separator"} if self.spec.format == "csv" else set()
        stated |= self.spec.model_fields_set & {"skip_footer"}  # 0 says that a last row like a total is data
        facts["declared"] = self.spec.model_dump(exclude_defaults=True) | self.spec.model_dump(include=stated)

        models = {"buffer": buffer_layer, "ods": ods_layer} | ({"zipper": zipper_layer} if self.history else {})
        models |= {"by_day": zipper_layer} if key and self.date_column else {}
        wanted = {f"{self.models_dir}/{buffer_layer}/{self.name}/source_{subject}.yml": "source.yml"}
        for role, layer in models.items():
            for suffix in ("sql", "yml"):
                wanted[f"{self.models_dir}/{layer}/{self.name}/{names[role]}.{suffix}"] = f"{role}.{suffix}"
            wanted[f"expectations/{layer}/{names[role]}.yml"] = f"{role}_suite.yml"
        if key:
            wanted[f"{self.models_dir}/{ods_layer}/{self.name}/{names['changes']}.sql"] = "changes.sql"
        return {
            path: SUITE_HEADING * path.startswith("expectations/") + self._jinja().get_template(template).render(facts)
            for path, template in wanted.items()
        }

    def _jinja(self) -> Environment:
        """With brackets of its own, since what it writes is Jinja too."""
        jinja = Environment(
            block_start_string="<%", block_end_string="%>", variable_start_string="<<", variable_end_string=">>",
            comment_start_string="<#", comment_end_string="#>", trim_blocks=True, keep_trailing_newline=True,
            loader=FileSystemLoader(Path(__file__).parent / "templates" / "new"), undefined=StrictUndefined,
        )  # fmt: skip
        jinja.filters.update(
            sql=self._sql,
            yaml=as_yaml,
            dbt_yaml=lambda value: as_yaml(_unrendered(value)),
            jinja=json.dumps,
            as_day=self._as_day,
        )
        return jinja

    def _as_day(self, kind: str, name: str) -> str:
        """A timestamp with a zone is left as it is, to be cut into days in the project's zone."""
        is_local = kind.startswith("timestamp") and not re.search("tz|zone", kind)
        return f"cast({self._sql(name)} as date)" if is_local else self._sql(name)

    def _sql(self, name: str) -> str:
        return (
            name if re.fullmatch(r"[a-z_][a-z0-9_]*", name) and name not in self.keywords else _unrendered(quote(name))
        )


def _shortened(name: str) -> str:
    if len(name.encode()) <= LONGEST_NAME:
        return name
    return f"{name.encode()[: LONGEST_NAME - 7].decode(errors='ignore').rstrip('_')}_{digest(name)[:6]}"


def _standard(name: str) -> str:
    """snake_case, in whatever script the name is."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", unicodedata.normalize("NFC", name.strip()))
    words = "".join(char if char == "_" or unicodedata.category(char)[0] in "LMN" else " " for char in spaced).split()
    return "_".join(words).lower() or name


def _unrendered(value: Any) -> Any:
    """dbt renders its SQL and YAML as Jinja, so a brace from a file must not open a tag."""
    if isinstance(value, list):
        return [_unrendered(member) for member in value]
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", value) if isinstance(value, str) else value
