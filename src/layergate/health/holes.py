"""A hole is input that exists and is not loaded. This finds where holes begin, and which incident covers each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace

from layergate.health import wording
from layergate.health.problems import LISTED, audience, is_skipped, problem
from layergate.ledger.records import Coverage, Incident, ModelResult, now
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.text import some

HOLE = "hole:"


def why_not_loaded(result: ModelResult, subject: str = "it") -> str:
    """What happened in a model's last build, if another build alone would not mend it."""
    if is_skipped(result):
        return f"{some(result.stale_from)} did not publish" if result.stale_from else ""
    return {"blocked": f"{subject} is blocked", "error": f"{subject} failed to build"}.get(result.status, "")


def with_age(found: Coverage, earlier: Coverage | None) -> Coverage:
    is_same = earlier and earlier.missing & found.missing
    return replace(
        found, missing_since=earlier.missing_since if earlier and is_same else now() if found.missing else None
    )


class Holes:
    def __init__(self, project: Project, coverage: Mapping[str, Coverage]) -> None:
        self._project, self._coverage = project, coverage
        self.missing = {i: record.missing for i, record in coverage.items() if record.missing and i in project.nodes}
        nodes = [project.nodes[node_id] for node_id in self.missing]
        below = {node.id for node in project.downstream(nodes)}
        self.origins = project.by_layer(node for node in nodes if node.id not in below)
        """The models that have a hole while no model upstream of them has one."""
        self.readers = {node.id: [reader.id for reader in project.descendants(node)] for node in self.origins}
        self.upstream: dict[str, list[Node]] = defaultdict(list)
        """By node id, the upstream models in which a hole begins."""
        for node in self.origins:
            for reader in self.readers[node.id]:
                self.upstream[reader].append(node)

    def stopped_at(self, node: Node, results: Mapping[str, ModelResult]) -> Node | None:
        """The nearest node, from this one upwards, whose own last build was blocked or failed."""
        stops = {i for i, result in results.items() if result.status in ("blocked", "error") and not is_skipped(result)}
        return next((one for one in [node, *self._project.ancestors(node)] if one.id in stops), None)

    def sentence(self, node: Node, results: Mapping[str, ModelResult]) -> str:
        stop = self.stopped_at(node, results)
        because = stop and why_not_loaded(results[stop.id], "it" if stop.id == node.id else stop.name)
        return wording.hole(node.name, self.missing[node.id], because or "")

    def problem(self, node: Node, results: Mapping[str, ModelResult]) -> Incident:
        project = self._project
        readers = project.descendants(node)
        lines = [self.sentence(node, results)]
        lines += [f"Incomplete too: {some([reader.name for reader in readers], LISTED)}"] if readers else []
        title, who = f"MISSING DAYS {node.name} ({project.level(node)})", audience(project, [node, *readers])
        return problem(HOLE + node.id, "hole", node.name, title, lines, who)

    def unreported(self, incidents: Mapping[str, Set[str]], urgent: Set[str]) -> Iterator[Incident]:
        """`incidents` has, by key, the ids of the nodes at which each open block, failure or hole stopped a build.

        A new hole is normal while a scheduler builds one model at a time, unless its model is among the `urgent`.
        """
        due = (node for node in self.origins if node.id in urgent or self._is_overdue(node))
        return (self.problem(node, {}) for node in due if not self.causes(node, incidents))

    def _is_overdue(self, node: Node) -> bool:
        since = self._coverage[node.id].missing_since
        return since is None or now() - since >= self._project.config.monitor.hole_after

    def kept_open(self, incidents: Mapping[str, Set[str]]) -> set[str]:
        """The keys of the incidents that must stay open, because a hole that they caused remains."""
        own = {key for key, node_ids in incidents.items() if node_ids & self.missing.keys()}
        return own.union(*(self.causes(node, incidents) for node in self.origins))

    def causes(self, origin: Node, incidents: Mapping[str, Set[str]]) -> set[str]:
        """The incident keys of the nearest node that has any, searching upstream from the hole."""
        for node in [origin, *self._project.ancestors(origin)]:
            if keys := {key for key, node_ids in incidents.items() if node.id in node_ids}:
                return keys
        return set()
