"""Decides whether a product's tables are consistent with each other, and so can be released."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import date, datetime

from layergate.ledger.records import ModelResult, Origin, Waiver, now
from layergate.project.graph import Project
from layergate.project.nodes import Node, Product
from layergate.text import day_list


@dataclass(frozen=True)
class BuildState:
    """The state of every model after a build."""

    project: Project
    run: Origin
    last: Mapping[str, ModelResult]
    built_at: Mapping[str, datetime]
    changed_at: Mapping[str, datetime]
    built_now: Set[str]
    failed_tests: Mapping[str, str]
    """By node id, a dbt test outside the gate that failed on it and has not passed since."""
    missing: Mapping[str, Set[date]]
    """By node id, the days whose input exists and is not loaded."""
    built_elsewhere: Set[str]
    """The nodes whose last result in the ledger is about another warehouse."""
    revoked: Sequence[Waiver]
    """The revoked waivers whose published rows have not passed their rule since."""

    def pipeline(self, product: Product) -> list[Node]:
        """The product's upstream models. Sources are left out, since one that fails its rules blocks its readers."""
        return [node for node in self.project.ancestors(product) if node.holds_rows and node.kind != "source"]

    def is_built_since(self, node: Node, moment: datetime | None) -> bool:
        return node.id in self.built_at and (moment is None or self.built_at[node.id] > moment)

    @property
    def _is_one_step(self) -> bool:
        """Whether this build is of one model, as each of a scheduler's is."""
        return sum(self.project.nodes[i].kind != "source" for i in self.built_now if i in self.project.nodes) <= 1

    def _is_built_by_an_earlier_step(self, node: Node, released_at: datetime | None) -> bool:
        lately = now() - self.project.config.monitor.hole_after
        return self._is_one_step and self.is_built_since(node, max(lately, released_at or lately))

    def obstacle(self, product: Product, released_at: datetime | None) -> str | None:
        pipeline = self.pipeline(product)[::-1]
        for node in pipeline:
            last = self.last.get(node.id)
            if node.id in self.built_elsewhere:
                return f"{node.name} was last built in another warehouse, or in one that has since been replaced"
            if last and last.status != "published":
                return f"the last build of {node.name} did not publish"
            if waiver := next((one for one in self.revoked if one.node_id == node.id), None):
                return f"{node.name} holds rows of {waiver.day} whose waiver is revoked"
            if node.id in self.failed_tests:
                return f"the test {self.failed_tests[node.id]} fails on {node.name}"
            if (
                node.materialized == "view"
                and node.id in product.parents
                and not (node.id in self.built_now or self._is_built_by_an_earlier_step(node, released_at))
                and any(parent.kind == "source" for parent in self._reads(node))
            ):
                return f"{node.name} is a view of a source, and this build has not built it"
            if last and last.is_sample:
                return f"{node.name} holds a sample"
            if not last and node.id in product.parents:
                return f"{node.name} has not been built"
        if with_hole := next((node for node in pipeline if node.id in self.missing), None):
            return f"{with_hole.name} has not loaded {day_list(self.missing[with_hole.id])}"
        for node in (node for node in pipeline if node.id in self.built_at):
            if node.materialized == "view" and not (node.id in self.last and self.last[node.id].rules):
                continue  # it is always current, and has no verdict that could be out of date
            newer = [
                n
                for n in self._reads(node)
                if n.id in self.changed_at and self.changed_at[n.id] > self.built_at[node.id]
            ]
            if newer and not node.loads:
                return f"{node.name} is older than its input {newer[0].name}"
        return self._partly_reloaded(product, pipeline, released_at)

    def _partly_reloaded(self, product: Product, pipeline: list[Node], released_at: datetime | None) -> str | None:
        """Finds a source of which only some readers were rebuilt since the last release.

        We cannot tell when a source table changed, so its readers must be rebuilt together. So must those of the
        product's own tables that read any source. Where a scheduler builds one model at a time, so must all of them,
        or the product would be released with half of the night's data.
        """
        groups = defaultdict(list)
        for node in (node for node in pipeline if not node.loads):
            if node.materialized == "view" and node.id not in product.parents:
                continue
            for source in (parent for parent in self._reads(node) if parent.kind == "source"):
                for group in [source.id, *([product.id] if node.id in product.parents or self._is_one_step else [])]:
                    groups[group].append(node)
        for readers in groups.values():
            fresh = [node for node in readers if self.is_built_since(node, released_at)]
            if fresh and (old := [node for node in readers if node not in fresh]):
                return f"{fresh[0].name} has read its source since the last release, and {old[0].name} has not"
        return None

    def _reads(self, node: Node) -> list[Node]:
        """The node's inputs, and the inputs of any views among them."""
        found = self.project.inputs(node)
        for parent in found:  # grows as it is walked
            found += [n for n in self.project.inputs(parent) if n not in found] if parent.materialized == "view" else []
        return found
