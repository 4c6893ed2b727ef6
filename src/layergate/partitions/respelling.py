"""Reads a model's record under today's names, where it or what it reads has been renamed since it was written.

Only names change. Every checksum is compared as before, so no change can hide behind a rename.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from layergate.partitions.checksums import Checksums
from layergate.partitions.migrations.restamping import sql_fingerprint_v2
from layergate.partitions.model import Model
from layergate.partitions.renaming import FormerNames
from layergate.partitions.rule_changes import rule_fingerprints
from layergate.partitions.rules import ProjectRules
from layergate.partitions.sql.fingerprint import sql_fingerprint
from layergate.partitions.state import Basis, Partition, State, model_key
from layergate.project.graph import Project

_COLUMNS_OF = "the columns of "
_INLINED = "__dbt__cte__"
Value = TypeVar("Value")


def respelled(
    project: Project, rules: ProjectRules, model: Model, state: State, former: FormerNames, checksums: Checksums
) -> State:
    if not (former and (was := _names_in_record(project, model, state, former))):
        return state

    def digests(project: Project, model: Model) -> list[str]:
        """Those of a model's digests that depend on names."""
        inputs = model.template.resolve_deferred(project.inputs(model.node))
        return [
            sql_fingerprint(model.template, model.node, inputs, model.hooks.shaping),
            sql_fingerprint_v2(project, model),
            rule_fingerprints(project, rules, model, checksums).set_aside,
        ]

    now = {name: project.nodes[node_id].name for node_id, name in was.items()}
    read = {name: now[name] for node_id, name in was.items() if project.nodes[node_id] in project.inputs(model.node)}
    keys = read | {_COLUMNS_OF + old: _COLUMNS_OF + new for old, new in read.items()}
    today = dict(zip(digests(*_as_it_was(project, model, was)), digests(project, model), strict=True))

    def renamed(values: Mapping[str, Value]) -> dict[str, Value]:
        return {keys.get(name, name): value for name, value in values.items()}

    def basis(stored: Basis) -> Basis:
        return Basis(today.get(stored.sql, stored.sql), renamed(stored.tables), renamed(stored.untraced))

    def rule(name: str) -> str:
        owner, colon, rest = name.partition(":")
        return now.get(owner, owner) + colon + rest if colon else name

    def partition(p: Partition) -> Partition:
        refused = tuple(map(rule, p.refused))
        return replace(p, basis=basis(p.basis), inputs=renamed(p.inputs), oldest=renamed(p.oldest), refused=refused)

    if summary := state.summary:
        set_aside = today.get(summary.set_aside, summary.set_aside)
        summary = replace(summary, basis=summary.basis and basis(summary.basis), set_aside=set_aside)
    return replace(state, partitions={day: partition(p) for day, p in state.partitions.items()}, summary=summary)


def _names_in_record(project: Project, model: Model, state: State, former: FormerNames) -> dict[str, str]:
    """By node id, the former name under which the record knows the model itself or a node that it reads."""
    node, inputs, recorded = model.node, project.inputs(model.node), _tables_in(state.partitions.values())
    in_use = {each.name for each in [node, *inputs]}
    # The record names the tables that were read. For the others, it can only be the last name.
    unnamed = [node, *project.current_rows_beside(node), *(n for n in project.ancestors(node) if not n.holds_rows)]
    found = {
        each.id: [n for n in former.get(model_key(each), ()) if n not in in_use and (each in unnamed or n in recorded)]
        for each in [*unnamed, *inputs]
    }
    return {node_id: names[0] for node_id, names in found.items() if names}


def _tables_in(partitions: Iterable[Partition]) -> set[str]:
    parts = (part for p in partitions for part in (p.inputs, p.oldest, p.basis.tables, p.basis.untraced))
    return {name.removeprefix(_COLUMNS_OF) for part in parts for name in part}


def _as_it_was(project: Project, model: Model, was: Mapping[str, str]) -> tuple[Project, Model]:
    nodes = {key: replace(node, name=was[key]) if key in was else node for key, node in project.nodes.items()}

    def inlined(sql: str) -> str:
        for key in (key for key in was if not nodes[key].holds_rows):
            sql = sql.replace(_INLINED + project.nodes[key].name, _INLINED + was[key])
        return sql

    calls = [call.model_copy(update={"input": inlined(call.input)}) for call in model.template.calls]
    template = replace(model.template, text=inlined(model.template.text), calls=calls)
    return replace(project, nodes=nodes), replace(model, node=nodes[model.node.id], template=template)
