"""Decides which columns can be shown. A column is withheld unless it is traced to inputs that are not `pii`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.project.pii import Withheld
from layergate.project.words import words

if TYPE_CHECKING:
    from layergate.lineage.marks import MarkTracer


class Privacy:
    def __init__(
        self, project: Project, sql_of: Callable[[Node], str | None], preview_of: Callable[[Node], str]
    ) -> None:
        """`sql_of` gives the SQL that makes all of a node's values, or None where there is none to read.

        `preview_of` is for a node whose inputs may not be built yet, so it must run none of the node's queries. It
        raises `UserError` where it cannot compile.
        """
        self.project = project
        self._sql_of, self._preview_of = sql_of, preview_of

    def touches_pii(self, node: Node) -> bool:
        """Whether the node may hold or read personal data. This reads no SQL."""
        return node.id in self._private

    def withheld(self, node: Node) -> Withheld:
        return self._tracer.of_node(node) if self.touches_pii(node) else Withheld()

    def withheld_in(self, sql: str, reads: Sequence[Node]) -> Withheld:
        """The result columns of a compiled query that must not be shown.

        `reads` are the nodes that it refers to. Give one that stands under another name with that `relation`.
        """
        is_private = any(map(self.touches_pii, reads)) or self._private_tables & {*words(sql)}
        return self._tracer.of_query(sql, reads) if is_private else Withheld()

    @cached_property
    def _private(self) -> set[str]:
        """The nodes with a `pii` column, their ancestors, and all whose code holds the name of one's table."""
        project = self.project
        marked = [node for node in project.nodes.values() if any(column.pii for column in node.columns)]
        readers = defaultdict(list)
        for node in project.nodes.values() if marked else ():
            for name in set(words(node.code)):
                readers[name].append(node)
        pending, found = [*marked, *(other for node in marked for other in project.ancestors(node))], set()
        while pending:
            if (node := pending.pop()).id not in found:
                found.add(node.id)
                pending += [*project.children(node), *readers[_table_word(node)]]
        return found

    @cached_property
    def _private_tables(self) -> frozenset[str]:
        return frozenset(_table_word(self.project.nodes[node_id]) for node_id in self._private)

    @cached_property
    def _tracer(self) -> "MarkTracer":
        from layergate.lineage.marks import MarkTracer, marked_names  # only a project with pii imports sqlglot here
        from layergate.lineage.models import Lineage

        marks = marked_names(Lineage(self.project, self._preview_of))
        return MarkTracer(self.project, self._sql_of, marks, self._private)


def _table_word(node: Node) -> str:
    """A word that any SQL which names the node's table must hold."""
    return max(words(node.relation.name), key=len, default="")
