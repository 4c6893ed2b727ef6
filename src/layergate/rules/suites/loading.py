"""Finds a project's suite files and gives each node its rules. Imports GX only if there is a file."""

import gc
import os
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path

from layergate.errors import Location, UserError, did_you_mean
from layergate.memory import building_up
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.project.yaml_file import read_document
from layergate.rules.rule import Suite
from layergate.rules.suites.assembly import assemble
from layergate.rules.suites.custom import load_custom_expectations

SUITES_DIR = "expectations"
LAYER_SUITE = "_layer"
_SUFFIXES = (".yml", ".yaml", ".json")


@dataclass(frozen=True)
class _Folder:
    """The suites of the project, or of one of its packages."""

    path: Path
    nodes: Sequence[Node]
    """Those that its suites can be for."""

    @cached_property
    def all_files(self) -> list[Path]:
        files = (Path(folder, name) for folder, _, names in os.walk(self.path, followlinks=True) for name in names)
        return sorted(f for f in files if not any(part.startswith(".") for part in f.relative_to(self.path).parts))

    @property
    def suites(self) -> list[Path]:
        return [file for file in self.all_files if file.suffix.lower() in _SUFFIXES]

    def layer_of(self, file: Path) -> str:
        return file.parent.relative_to(self.path).as_posix()


def load_suites(project: Project) -> dict[str, Suite]:
    """Each gated node's rules, by node id: its layer's and its own. A node that only dbt tests gate has none.

    A model that is loaded by day always passes through the gate, which commits its record of days with its rows.
    """
    errors: list[UserError] = []
    found = [_read(project, folder, errors) for folder in _folders(project)]
    suites = {}
    for node in project.nodes.values():
        parts = [suite for folder in found for suite in folder.get(node.id, ())]
        try:
            if node.is_exempt:
                _refuse_loaded(node)
            elif node.holds_rows and (
                (suite := assemble(project, node, parts)).rules or node.loads or node.id in project.gating.tests
            ):
                suites[node.id] = suite
        except UserError as error:
            errors.append(error)
    if errors:
        raise UserError.of_all(errors)
    return suites


def import_gx() -> None:
    if "great_expectations" not in sys.modules:
        with building_up():
            import_module("great_expectations")
            gc.freeze()  # what an import creates lives as long as the process


def all_files(project: Project) -> list[Path]:
    """Every file in the folders that hold a suite."""
    return [file for folder in _folders(project) if folder.suites for file in folder.all_files]


def suite_files(project: Project) -> dict[str, list[Path]]:
    """By node id, the files that hold its rules, its own last. Their mistakes are left for `load_suites` to find."""
    found = defaultdict(list)
    for folder in _folders(project):
        layers = {folder.layer_of(file): file for file in folder.suites if file.stem == LAYER_SUITE}
        own = {file.stem: file for file in folder.suites}
        for node in (node for node in folder.nodes if not node.is_exempt):
            for file in filter(
                None, [layers.get(node.layer), own.get(node.name) or own.get(node.unversioned_name or "")]
            ):
                found[node.id].append(file)
    return dict(found)


def suite_file(project: Project, node: Node) -> str | None:
    own = (file for file in _folders(project)[-1].suites if file.stem in (node.name, node.unversioned_name))
    return next((project.relative(file) for file in own), None)


def _refuse_loaded(exempt: Node) -> None:
    if exempt.loads:
        raise UserError(
            f"{exempt.name} has `meta: {{gate: false}}`, but it uses a layer macro, and only the gate can load it. "
            "Give it `meta: {gate: true}`.",
            Location(exempt.path),
        )


def _folders(project: Project) -> list[_Folder]:
    """The project's own is last, so that its rules replace a package's of the same id."""
    nodes = list(project.nodes.values())
    of_packages = (
        _Folder(root / SUITES_DIR, [node for node in nodes if node.package == name])
        for name, root in project.packages.items()
        if (root / SUITES_DIR).is_dir()
    )
    return [*of_packages, _Folder(project.root / SUITES_DIR, nodes)]


def _read(project: Project, folder: _Folder, errors: list[UserError]) -> dict[str, list[Suite]]:
    """By node id, its layer's suite and its own."""
    _refuse_misnamed(project, folder)
    if not folder.suites:
        return {}
    import_gx()
    from layergate.rules.suites.suite_file import read_suite

    load_custom_expectations(folder.path, project.root)
    by_name = defaultdict(list)
    for node in folder.nodes:
        for name in {node.name, node.unversioned_name or node.name}:
            by_name[name].append(node)
    found: dict[tuple[str, str], tuple[Location, Suite]] = {}
    for file in folder.suites:
        where, is_layer = Location(project.relative(file), 1), file.stem == LAYER_SUITE
        try:
            subjects = _layer(project, folder, file, where) if is_layer else _nodes(project, by_name, file, where)
            suite = read_suite(read_document(file, project.root))
            if is_layer:
                suite = replace(suite, rules=tuple(replace(rule, is_shared=True) for rule in suite.rules))
            for subject in subjects:
                if subject in found:
                    other = found[subject][0].path
                    raise UserError(f"{other} is a suite for the same {subject[0]}. Merge them.", where)
                found[subject] = (where, suite)
        except UserError as error:
            errors.append(error)
    return {
        node.id: [found[key][1] for key in (("layer", node.layer), ("model", node.id)) if key in found]
        for node in folder.nodes
    }


def _refuse_misnamed(project: Project, folder: _Folder) -> None:
    subjects = {LAYER_SUITE, *(node.name for node in folder.nodes)}
    for file in (file for file in folder.all_files if file.suffix.lower() not in _SUFFIXES):
        if re.sub(r"(\.ya?ml)?(\.(txt|ym|yam|yl|ymal))?$", "", file.name, count=1) in subjects:
            raise UserError("A suite's name must end in .yml, .yaml or .json.", Location(project.relative(file)))


def _layer(project: Project, folder: _Folder, file: Path, where: Location) -> list[tuple[str, str]]:
    layers = [*project.config.layers, *project.layers()]
    if folder.layer_of(file) not in layers:
        raise UserError(f"A layer suite goes in {SUITES_DIR}/<layer>/.{did_you_mean(file.parent.name, layers)}", where)
    return [("layer", folder.layer_of(file))]


def _nodes(project: Project, by_name: dict[str, list[Node]], file: Path, where: Location) -> list[tuple[str, str]]:
    nodes = by_name.get(file.stem, [])
    if not nodes and file.stem not in project.disabled:
        hint = did_you_mean(file.stem, [*by_name, LAYER_SUITE])
        raise UserError(
            f"This suite matches nothing: no model, seed, snapshot or source is `{file.stem}`.{hint}", where
        )
    for node in nodes:
        if node.is_exempt:
            problem = f"{node.name} has `meta: {{gate: false}}`, so this suite would hold nothing back."
            raise UserError(f"{problem} Remove the suite, or give the model `meta: {{gate: true}}`.", where)
        if not node.holds_rows:
            problem = f"{node.name} is materialized as {node.materialized}, so there is nothing to audit."
            raise UserError(f"{problem} Make it a table, or move the rules to a model that reads it.", where)
    return [("model", node.id) for node in nodes]
