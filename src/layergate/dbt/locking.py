"""Which tables a build locks."""

from collections.abc import Iterable, Set

from layergate.project.graph import Project
from layergate.project.nodes import Node


def tables_to_lock(project: Project, selected: Set[str]) -> tuple[set[str], set[str]]:
    """Those that it writes, and those that their SQL and their tests read, also through views."""
    written = [node for node in project.nodes.values() if node.id in selected and node.kind != "source"]
    tested = (parent for node in written for test in project.gating.tests.get(node.id, ()) for parent in test.parents)
    read = {node.id: node for node in [*(project.nodes[i] for i in tested if i in project.nodes)]}
    unvisited = [*written, *(node for node in read.values() if node.materialized in ("view", "ephemeral"))]
    while unvisited:
        for parent in (parent for parent in project.inputs(unvisited.pop()) if parent.id not in read):
            read[parent.id] = parent
            unvisited += [parent] if parent.materialized == "view" else []
    return lock_names(written), lock_names(read.values()) - lock_names(written)


def lock_names(nodes: Iterable[Node]) -> set[str]:
    return {str(node.relation).lower() for node in nodes if node.holds_rows and node.kind != "source"}
