"""The order of a build: what a test reads comes before the model that it gates, and higher asset levels first."""

from collections.abc import Mapping, Sequence
from typing import Any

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


def wait_for_a_thread(queue: Any, threads: int) -> None:
    """Waits until a thread is free, so that the next node is chosen as late as possible.

    dbt hands every ready node to its pool at once, so an A4 root would get ahead of an A1 chain's second model.
    """
    with queue.some_task_done:
        queue.some_task_done.wait_for(lambda: len(queue.in_progress) < threads)
