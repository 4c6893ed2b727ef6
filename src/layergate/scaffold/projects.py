"""The three things that `layergate init` can do."""

import re
from collections.abc import Iterator
from pathlib import Path
from string import Template

from layergate.errors import Location, UserError
from layergate.project.config import CONFIG_FILE, DEFAULT_LAYERS, STATE_DIR
from layergate.project.place import DBT_PROJECT_FILE
from layergate.project.yaml_file import read_document
from layergate.scaffold.changes import Changes
from layergate.scaffold.existing_project import Fit
from layergate.scaffold.hook import with_hook
from layergate.scaffold.macros import is_older, version_of

EXAMPLE = ("dbt_project.yml", "profiles.yml", CONFIG_FILE, "models", "expectations", "macros", "data")
SCHEMAS = ".schemas"
ADOPTED_DAYS = (
    "Days that are already loaded stay as they are: only a change to their own input rows redoes them. New days follow "
    "every change of SQL, rules and inputs. To bring old days in line, run `layergate build --from DAY -s MODEL+`."
)
_PACKAGE = Path(__file__).parents[1]
BUNDLE = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parents[1]
"""The example and the macros: inside an installed wheel, or at the root of a checkout."""


def create_example(changes: Changes) -> None:
    if (changes.root / DBT_PROJECT_FILE).exists() and project_name(changes.root) != project_name(BUNDLE):
        raise UserError(f"{changes.root} holds another dbt project. Write the example to a new folder.")
    for path in _bundled(*EXAMPLE):
        changes.write(path, (BUNDLE / path).read_bytes())
    changes.write(".gitignore", _template("gitignore"))
    _write_schemas(changes)


def create_empty(changes: Changes) -> None:
    name = re.sub(r"[^a-z0-9]+", "_", changes.root.name.lower()).strip("_")
    name = name if re.match(r"[a-z]", name) and name not in ("dbt", "dbt_duckdb") else f"warehouse_{name}".rstrip("_")
    changes.write(DBT_PROJECT_FILE, Template(_template(DBT_PROJECT_FILE)).substitute(name=name))
    changes.write("profiles.yml", Template(_template("profiles.yml")).substitute(name=name))
    changes.write(".gitignore", _template("gitignore"))
    for layer in DEFAULT_LAYERS:
        changes.write(f"models/{layer}/.gitkeep", "")
    adopt(changes, Fit())


def adopt(changes: Changes, fit: Fit) -> None:
    macros = first_path(changes.root, "macro-paths", "macros")
    text = (changes.root / DBT_PROJECT_FILE).read_bytes().decode()
    hooked = with_hook(text)
    stamps = {file.name: version_of(file) for file in sorted((changes.root / macros / "layergate").glob("*.sql"))}
    for name, stamp in stamps.items():
        if is_older(stamp):
            changes.set_aside(f"{macros}/layergate/{name}", f"{STATE_DIR}/macros-{stamp}")
    if stamps.get("days.sql") in ("0.1.0", "0.2.0"):
        changes.edits.append(ADOPTED_DAYS)
    for path in _bundled("macros/layergate"):
        changes.write(path.replace("macros", macros, 1), (BUNDLE / path).read_bytes(), report_kept=True)
    _write_schemas(changes)
    changes.write(CONFIG_FILE, _template(CONFIG_FILE) + fit.as_yaml())
    changes.write("expectations/README.md", _template("expectations.md"))
    changes.write(f"{STATE_DIR}/.gitignore", "*\n")
    if hooked != text:
        changes.edit(DBT_PROJECT_FILE, hooked, "an on-run-start hook, which stops dbt where layergate is missing,")


def _write_schemas(changes: Changes) -> None:
    for path in _bundled(SCHEMAS):
        changes.renew(path, (BUNDLE / path).read_bytes())


def first_path(root: Path, key: str, default: str) -> str:
    folders = _setting(root, key)
    if folders is None:
        return default
    if not isinstance(folders, list) or not folders:
        raise UserError(f'`{key}` must name a folder, such as ["{default}"].', Location(DBT_PROJECT_FILE))
    return str(folders[0])


def project_name(root: Path) -> str:
    return str(_setting(root, "name"))


def _setting(root: Path, key: str) -> object:
    settings = read_document(root / DBT_PROJECT_FILE, root, repeats_allowed=True).data
    return settings.get(key) if isinstance(settings, dict) else None


def _bundled(*tops: str) -> Iterator[str]:
    for top in tops:
        for file in sorted((BUNDLE / top).rglob("*")) or [BUNDLE / top]:
            if file.is_file() and "__pycache__" not in file.parts:
                yield file.relative_to(BUNDLE).as_posix()


def _template(name: str) -> str:
    return (Path(__file__).parent / "templates" / name).read_text(encoding="utf-8")
