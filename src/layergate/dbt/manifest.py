"""Reads a dbt manifest as a `Project`."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any

from layergate.dbt.engine import Engine, engine_for
from layergate.errors import Location
from layergate.project.config import Config
from layergate.project.data_tests import DataTest
from layergate.project.files import ColumnReading, Files, Ingest, declared
from layergate.project.graph import Project
from layergate.project.meta import Meta
from layergate.project.nodes import ColumnDoc, Hook, Node, Product, Relation

BUILT = ("model", "seed", "snapshot")
_NAME = r'(?:[^\W\d]\w*|"[^"]+")'


def read_project(
    manifest: Any,
    runtime_config: Any,
    root: Path,
    config: Config,
    tests: Iterable[DataTest] = (),
    *,
    locate: bool = False,
) -> Project:
    """`locate` reads each model's file, to find the line on which its code starts."""
    engine = engine_for(runtime_config)
    found = [node for node in manifest.nodes.values() if node.resource_type in BUILT and not node.is_external_node]
    nodes = [_node(engine, node, root, config, locate=locate) for node in [*manifest.sources.values(), *found]]
    return Project(
        name=runtime_config.project_name,
        root=root,
        config=config,
        dialect=engine.dialect.name,
        reads_files=engine.reads_files,
        runs_rules=engine.runs_rules,
        loads_models=engine.loads_models,
        nodes={node.id: node for node in nodes},
        products=[_product(exposure, config) for exposure in manifest.exposures.values()],
        tests=list(tests),
        packages=packages_of(runtime_config),
        latest_versions=frozenset(node.unique_id for node in found if getattr(node, "is_latest_version", False)),
        disabled=frozenset(
            name for same in manifest.disabled.values() for node in same for name in (node.name, _name(node))
        ),
    )


def packages_of(runtime_config: Any) -> dict[str, Path]:
    """Returns the folder of each installed package, by its name."""
    installed = runtime_config.load_dependencies().items()
    return {name: Path(package.project_root) for name, package in installed if name != runtime_config.project_name}


def taken_meta_keys(manifest: Any) -> set[str]:
    built = (node for node in manifest.nodes.values() if node.resource_type in BUILT)
    return {
        key
        for thing in [*built, *manifest.sources.values(), *manifest.exposures.values()]
        for key in Meta(_meta(thing), thing.name, Location("")).taken_keys(is_product=thing.resource_type == "exposure")
    }


def order_zippers(manifest: Any, project: Project) -> None:
    """Makes each zipper depend on the current-rows models built from the same changes.

    The zipper runs their rules, so the tables that those rules read must be built first.
    """
    for zipper in (node for node in project.nodes.values() if node.is_zipper):
        for other in project.current_rows_beside(zipper):
            if other not in project.descendants(zipper):
                manifest.nodes[zipper.id].depends_on.add_node(other.id)


def add_level_tags(manifest: Any, project: Project) -> None:
    for node in project.nodes.values():
        tagged = manifest.nodes.get(node.id) or manifest.sources[node.id]
        tagged.tags = list(dict.fromkeys([*tagged.tags, *project.tags(node)]))
    for product in project.products:
        exposure = manifest.exposures[product.id]
        exposure.tags = list(dict.fromkeys([*exposure.tags, product.level, f"{product.level}-{product.name}"]))


def relation_of(engine: Engine, node: Any) -> Relation:
    plain = Relation(node.database, node.schema, node.identifier)
    if not engine.lowers_unquoted_names or f"{node.database}{plain}".islower():
        return plain
    return engine.stored_as(engine.adapter.Relation.create_from(engine.adapter.config, node))


def _name(node: Any) -> str:
    if node.resource_type == "source":
        return f"{node.source_name}.{node.name}"
    return f"{node.name}_v{node.version}" if getattr(node, "version", None) else node.name


def _meta(thing: Any) -> dict[str, Any]:
    """dbt keeps `meta` in several places, depending on its version and on where it was written."""
    config = getattr(thing, "config", None)
    configured = getattr(config, "meta", None) or getattr(config, "_extra", {}).get("meta") or {}
    return {**getattr(thing, "source_meta", {}), **(thing.meta or {}), **configured}


def _path(path: str) -> str:
    return PurePath(path.split("://")[-1]).as_posix()


def _node(engine: Engine, node: Any, root: Path, config: Config, *, locate: bool) -> Node:
    kind, path = node.resource_type.value, _path(node.original_file_path)
    where = Location(_path(getattr(node, "patch_path", None) or path))
    meta = Meta.read(_meta(node), _name(node), where, config.meta_keys)
    is_source = kind == "source"
    has_files = is_source and isinstance(meta.values.get("files"), dict)
    has_ingest = (
        is_source
        and isinstance(meta.values.get("ingest"), dict)
        and (has_files or "connection" in meta.values["ingest"])
    )
    key = () if is_source else _unique_key(node.config)
    strategy: Any = not is_source and node.config.materialized == "incremental" and node.config.incremental_strategy
    return Node(
        id=node.unique_id,
        name=_name(node),
        kind=kind,
        path=path,
        layer=kind if is_source else _layer(node, config),
        materialized=kind if is_source else node.config.materialized,
        relation=relation_of(engine, node),
        parents=tuple(node.depends_on_nodes),
        description=node.description,
        code=getattr(node, "raw_code", ""),
        language=str(getattr(node, "language", "sql")),
        owner=meta.owner(),
        partition=meta.partition(),
        lifecycle_days=meta.lifecycle_days(),
        has_lifecycle="lifecycle" in meta.values,
        first_line=_first_line(root / path, getattr(node, "raw_code", ""))
        if locate and kind != "seed" and not is_source
        else 1,
        hooks=() if is_source else _hooks(node.config),
        is_microbatch=strategy == "microbatch",
        own_level=meta.level(),
        columns=tuple(_column(column, meta if has_files else None) for column in node.columns.values()),
        all_columns=None if is_source else _all_columns(node),
        unique_key=key if not is_source and node.config.materialized in ("incremental", "snapshot") else (),
        row_key=key,
        unversioned_name=None if is_source else node.name,
        in_sql=node.relation_name or "",
        files=declared(Files, meta.values["files"], meta.name, meta.where) if has_files else None,
        ingest=declared(Ingest, meta.values["ingest"], meta.name, meta.where) if has_ingest else None,
        loads=strategy if strategy in ("days", "keys") else None,
        is_zipper=bool(meta.values.get("layergate_zipper")),
        restate=meta.restate() if strategy == "days" else None,
        every=meta.values.get("layergate_every"),
        fails_on_schema_change=bool(strategy) and node.config.on_schema_change == "fail",
        is_exempt=not is_source and str(meta.values.get("gate")).lower() == "false",
        renamed_from=None if is_source else meta.renamed_from(),
    )


def _hooks(config: Any) -> tuple[Hook, ...]:
    return (
        *(Hook(hook.sql, False, is_before=True) for hook in config.pre_hook),
        *(Hook(hook.sql, not hook.transaction) for hook in config.post_hook),
    )


def _first_line(file: Path, code: str) -> int:
    """dbt strips blank lines from a model's code, and the `{% snapshot %}` tag from a snapshot's."""
    text = file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
    return (
        text.partition(code.replace("\r\n", "\n"))[0].count("\n") + 1
        if code and code.replace("\r\n", "\n") in text
        else 1
    )


def _column(column: Any, of_files: Meta | None) -> ColumnDoc:
    pii = str(_meta(column).get("pii") or "").lower() not in ("", "false", "no")  # anything else withholds
    if of_files:
        reading = declared(ColumnReading, _meta(column), of_files.name, of_files.where)
        return ColumnDoc(column.name, column.description, column.data_type, pii, reading)
    return ColumnDoc(column.name.strip('"'), column.description, column.data_type, pii)


def _layer(node: Any, config: Config) -> str:
    folders = PurePath(node.path).parent.parts
    unlisted = folders[0] if folders and node.resource_type == "model" else node.resource_type.value
    return next((folder for folder in folders if folder in config.layers), unlisted)


def _all_columns(node: Any) -> tuple[str, ...] | None:
    if node.config.post_hook:  # which can add columns
        return None
    if node.resource_type == "seed":
        try:
            with Path(node.root_path, node.original_file_path).open(encoding="utf-8-sig", newline="") as file:
                return tuple(name.strip() for name in next(csv.reader(file, delimiter=node.config.delimiter)))
        except (OSError, UnicodeDecodeError, StopIteration, csv.Error):
            return None  # dbt reports it
    return tuple(name.strip('"') for name in node.columns) if node.config.contract.enforced else None


def _unique_key(config: Any) -> tuple[str, ...]:
    key = config.get("unique_key")
    if isinstance(key, str):
        is_list = re.fullmatch(rf"\s*\(?\s*{_NAME}(\s*,\s*{_NAME})*\s*\)?\s*", key)
        return tuple(re.findall(_NAME, key)) if is_list else (key,)
    return tuple(key or ())


def _product(exposure: Any, config: Config) -> Product:
    path = _path(exposure.original_file_path)
    meta = Meta.read(_meta(exposure), exposure.name, Location(path), config.meta_keys)
    email = exposure.owner.email
    return Product(
        id=exposure.unique_id,
        name=exposure.name,
        path=path,
        parents=tuple(exposure.depends_on.nodes),
        level=meta.level(),
        deadline=meta.deadline(),
        owner=exposure.owner.name or (", ".join(email) if isinstance(email, list) else email),
        description=exposure.description,
        release_to=meta.release_to(),
    )
