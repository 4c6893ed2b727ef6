"""The order of a build: what a test reads comes before the model that it gates, and higher asset levels first."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from layergate.dbt.data_tests import read_tests
from layergate.project.nodes import LEVELS


def by_level(scores: Mapping[str, int], manifest: Any) -> dict[str, int]:
    """dbt's scores are depths, and the lowest runs first. A test takes its model's level, as readers wait for it."""

    def rank(node: Any) -> int:
        tagged = (
            [manifest.expect(parent) for parent in node.depends_on_nodes] if node.resource_type == "test" else [node]
        )
        tags = {tag for one in tagged for tag in getattr(one, "tags", ())}
        return next((position for position, level in enumerate(LEVELS) if level in tags), len(LEVELS))

    return {node_id: rank(manifest.expect(node_id)) * len(scores) + depth for node_id, depth in scores.items()}


def with_edges(queue: Any, edges: Sequence[tuple[str, str]]) -> Any:
    """Returns a queue that builds the first node of each edge before the second, even if the first fails."""
    selected = [(first, second) for first, second in edges if first in queue.graph and second in queue.graph]
    if not selected:
        return queue
    queue.graph.add_edges_from(selected)
    return type(queue)(queue.graph, queue.manifest, queue.get_selected_nodes())


@contextmanager
def showing_test_order(manifest: Any) -> Iterator[None]:
    """Lets each model depend on the others that its tests read, while dbt describes the graph to a scheduler.

    A build has its own way to keep that order, which neither skips a model nor changes what `+model` selects.
    """
    project = getattr(manifest, "layergate_project", None)
    has_such_tests = project and any(
        n.resource_type == "test" and n.depends_on.nodes[1:] for n in manifest.nodes.values()
    )
    edges = replace(project, tests=list(read_tests(manifest))).gating.edges if project and has_such_tests else ()
    added = [
        (first, manifest.nodes[then].depends_on) for first, then in edges if {first, then} <= manifest.nodes.keys()
    ]
    added = [(first, depends_on) for first, depends_on in added if first not in getattr(depends_on, "nodes", [first])]
    for first, depends_on in added:
        depends_on.nodes = [*depends_on.nodes, first]
    try:
        yield
    finally:
        for first, depends_on in added:
            depends_on.nodes = [node for node in depends_on.nodes if node != first]
        if added:
            manifest.build_parent_and_child_maps()


def wait_for_a_thread(queue: Any, threads: int) -> None:
    """Waits until a thread is free, so that the next node is chosen as late as possible.

    dbt hands every ready node to its pool at once, so an A4 root would get ahead of an A1 chain's second model.
    """
    with queue.some_task_done:
        queue.some_task_done.wait_for(lambda: len(queue.in_progress) < threads)
