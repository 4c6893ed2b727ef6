"""Before a build's first model, lets each model with `meta.renamed_from` take over what its old name had."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace

from layergate.dbt.engine import Engine
from layergate.dbt.output import inform
from layergate.errors import Location, UserError
from layergate.gate.quarantine import QUARANTINE
from layergate.gate.report import REJECTED
from layergate.ledger.ledger import Ledger
from layergate.ledger.renaming import rename_node
from layergate.partitions.renaming import add_former_name, create_renames_table, former_names, move_record
from layergate.partitions.state import model_key
from layergate.project.graph import Project
from layergate.project.nodes import Node, Relation
from layergate.text import some
from layergate.warehouse.base import Warehouse


@dataclass(frozen=True)
class Renaming:
    engine: Engine
    warehouse: Warehouse
    project: Project
    ledger: Ledger
    audit_table: Callable[[Node, str], Relation]

    def take_over(self, selected: Set[str]) -> None:
        """Checks every claim before it moves anything."""
        claiming = [node for node in self.project.nodes.values() if node.renamed_from]
        if errors := [error for node in claiming if (error := self._ambiguity(node, claiming))]:
            raise UserError.of_all(errors)
        due = [node for node in claiming if node.id in selected or not node.holds_rows]
        for node, old in [(node, self._old_table(node)) for node in due if not self._is_done(node)]:
            self._move(node, old)
        for node in due:  # in every build, since each checkout can have a ledger of its own
            self._rename_in_ledger(node)

    def _ambiguity(self, node: Node, claiming: Sequence[Node]) -> UserError | None:
        name = _old_name(node)
        if any(other.name == name and other is not node for other in self.project.nodes.values()):
            return _mistake(node, f"{name} is still in the project. Delete one of the two, or remove `renamed_from`.")
        if rivals := [other.name for other in claiming if other is not node and _old_name(other) == name]:
            return _mistake(node, f"so has {some(rivals)}. Only one model can take its place.")
        return None

    def _is_done(self, node: Node) -> bool:
        names = former_names(self.warehouse, node.relation.database).get(model_key(node), ())
        return _old_name(node) in names[:1] and (not node.holds_rows or self.warehouse.exists(node.relation))

    def _old_table(self, node: Node) -> Relation | None:
        """Without a schema in `renamed_from`, the table is looked for in every schema that the project builds in."""
        if not node.holds_rows or node.materialized in ("view", "external"):
            return None
        nodes, schema = self.project.nodes.values(), str(node.renamed_from).rpartition(".")[0]
        schemas = [schema] if schema else sorted({str(n.relation.schema) for n in nodes if n.kind != "source"})
        taken = set(map(model_key, nodes))
        spellings = dict.fromkeys([_old_name(node), _old_name(node).lower()])
        places = (replace(node.relation, schema=each, name=name) for each in schemas for name in spellings)
        found = {str(p).lower(): p for p in places if str(p).lower() not in taken and self._is_table(p)}
        if len(found) > 1:
            raise _mistake(node, f"there are several such tables: {some(list(found))}. Write it with its schema.")
        if found and self.warehouse.exists(node.relation):
            raise _mistake(
                node,
                f"both {some(list(found))} and {node.relation} exist. Drop {node.relation} to take the old table "
                "over, or drop the old table to keep the new one.",
            )
        return next(iter(found.values()), None)

    def _is_table(self, relation: Relation) -> bool:
        listed = self.engine.tables_in(relation.database, relation.schema) if self.warehouse.exists(relation) else ()
        return any(each.name.lower() == relation.name.lower() for each in listed)

    def _move(self, node: Node, old: Relation | None) -> None:
        """Where the engine has no transactions, a build that stops after any step is completed by the next one."""
        warehouse, name = self.warehouse, _old_name(node)
        create_renames_table(warehouse, node.relation.database)
        if old:
            warehouse.create_schema(node.relation)
        tableless = replace(node.relation, name=name)  # such as an ephemeral model, or a table that was dropped
        is_free = str(tableless).lower() not in map(model_key, self.project.nodes.values())
        with warehouse.scratch(), warehouse.transaction():
            if old:
                move_record(warehouse, old, node)
                warehouse.move(old, node.relation)
            elif is_free and not (node.holds_rows and warehouse.exists(node.relation)):
                move_record(warehouse, tableless, node)
            for suffix in (QUARANTINE, REJECTED):
                now = self.audit_table(node, suffix)
                was = replace(now, name=self.engine.suffixed(name, suffix))
                if warehouse.exists(was) and not warehouse.exists(now):
                    warehouse.move(was, now)
            add_former_name(warehouse, node, name)
        if old:
            inform(f"{node.name} has taken over {old}.")

    def _rename_in_ledger(self, node: Node) -> None:
        name, prefix = _old_name(node), f"{node.kind}.{node.package}."
        unversioned, _, version = name.rpartition("_v")
        tests = self.project.gating.tests.get(node.id, ())
        rule_ids = {test.name.replace(node.name, name, 1): test.name for test in tests}
        for old in [prefix + name, *([f"{prefix}{unversioned}.v{version}"] if unversioned else [])]:
            if old not in self.project.nodes:
                rename_node(self.ledger, old, node.id, rule_ids)


def _old_name(node: Node) -> str:
    return str(node.renamed_from).rpartition(".")[2]


def _mistake(node: Node, problem: str) -> UserError:
    return UserError(f"{node.name} has `renamed_from: {node.renamed_from}`, but {problem}", Location(node.path))
