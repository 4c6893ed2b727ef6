"""Finds a project's suite files and gives each node its rules. Imports GX only if there is a file."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from layergate.errors import Location, UserError, did_you_mean
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.project.yamlfile import read_document
from layergate.rules.assembly import assemble
from layergate.rules.custom import load_custom_expectations
from layergate.rules.importing import cheaply
from layergate.rules.rule import Suite

SUITES_DIR = "expectations"
LAYER_SUITE = "_layer"
_SUFFIXES = (".yml", ".yaml", ".json")


def load_suites(project: Project) -> dict[str, Suite]:
    """Each gated node's rules, by node id: its layer's and its own. A node that only dbt tests gate has none.

    A model that is loaded by day always passes through the gate, which commits its record of days with its rows.
    """
    files = _suite_files(project)
    if files:
        with cheaply():
            from layergate.rules.suitefile import read_suite

        load_custom_expectations(project.root / SUITES_DIR, project.root)
    errors: list[UserError] = []
    by_name = defaultdict(list)
    for node in project.nodes.values():
        for name in {node.name, node.unversioned_name or node.name}:
            by_name[name].append(node)
    found: dict[tuple[str, str], tuple[Location, Suite]] = {}
    for file in files:
        where = Location(file.relative_to(project.root).as_posix(), 1)
        try:
            is_layer = file.stem == LAYER_SUITE
            subjects = [("layer", _layer(project, file, where))] if is_layer else _nodes(project, by_name, file, where)
            suite = read_suite(read_document(file, project.root))
            suite = (
                replace(suite, rules=tuple(replace(rule, is_shared=True) for rule in suite.rules))
                if is_layer
                else suite
            )
            for subject in subjects:
                if subject in found:
                    raise UserError(
                        f"{found[subject][0].path} is a suite for the same {subject[0]}. Merge them.", where
                    )
                found[subject] = (where, suite)
        except UserError as error:
            errors.append(error)

    suites = {}
    for node in project.nodes.values():
        parts = [found[key][1] for key in (("layer", node.layer), ("model", node.id)) if key in found]
        try:
            if node.holds_rows and (
                (suite := assemble(project, node, parts)).rules or node.loads or node.id in project.gating.tests
            ):
                suites[node.id] = suite
        except UserError as error:
            errors.append(error)
    if errors:
        raise UserError.of_all(errors)
    return suites


def suite_files(project: Project) -> dict[str, list[Path]]:
    """By node id, the files that hold its rules, its own last. Their mistakes are left for `load_suites` to find."""
    files = [file for file in _walk(project) if file.suffix.lower() in _SUFFIXES]
    layers = {
        file.parent.relative_to(project.root / SUITES_DIR).as_posix(): file
        for file in files
        if file.stem == LAYER_SUITE
    }
    own = {file.stem: file for file in files}
    found = {
        node.id: [
            file
            for file in (layers.get(node.layer), own.get(node.name) or own.get(node.unversioned_name or ""))
            if file
        ]
        for node in project.nodes.values()
    }
    return {node_id: listed for node_id, listed in found.items() if listed}


def suite_file(project: Project, node: Node) -> str | None:
    own = (file for file in _suite_files(project) if file.stem in (node.name, node.unversioned_name))
    return next((file.relative_to(project.root).as_posix() for file in own), None)


def _walk(project: Project) -> list[Path]:
    walked = os.walk(project.root / SUITES_DIR, followlinks=True)
    files = (Path(folder, name) for folder, _, names in walked for name in names)
    return sorted(f for f in files if not any(part.startswith(".") for part in f.relative_to(project.root).parts))


def _suite_files(project: Project) -> list[Path]:
    subjects, files = {LAYER_SUITE, *(node.name for node in project.nodes.values())}, _walk(project)
    for file in (file for file in files if file.suffix.lower() not in _SUFFIXES):
        if re.sub(r"(\.ya?ml)?(\.(txt|ym|yam|yl|ymal))?$", "", file.name, count=1) in subjects:
            where = Location(file.relative_to(project.root).as_posix())
            raise UserError("A suite's name must end in .yml, .yaml or .json.", where)
    return [file for file in files if file.suffix.lower() in _SUFFIXES]


def _layer(project: Project, file: Path, where: Location) -> str:
    layers = [*project.config.layers, *project.layers()]
    folder = file.parent.relative_to(project.root / SUITES_DIR).as_posix()
    if folder not in layers:
        raise UserError(f"A layer suite goes in {SUITES_DIR}/<layer>/.{did_you_mean(file.parent.name, layers)}", where)
    return folder


def _nodes(project: Project, by_name: dict[str, list[Node]], file: Path, where: Location) -> list[tuple[str, str]]:
    nodes = by_name.get(file.stem, [])
    if not nodes and file.stem not in project.disabled:
        hint = did_you_mean(file.stem, [*by_name, LAYER_SUITE])
        raise UserError(
            f"This suite matches nothing: no model, seed, snapshot or source is `{file.stem}`.{hint}", where
        )
    for node in nodes:
        if not node.holds_rows:
            problem = f"{node.name} is materialized as {node.materialized}, so there is nothing to audit."
            raise UserError(f"{problem} Make it a table, or move the rules to a model that reads it.", where)
    return [("model", node.id) for node in nodes]
