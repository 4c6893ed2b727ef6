"""Finds the models and products downstream of a model or a column."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from layergate.errors import UserError, did_you_mean
from layergate.lineage.facts import ANY, Origin
from layergate.lineage.models import Lineage
from layergate.project.graph import Project
from layergate.project.nodes import Node, Product, by_level


@dataclass(frozen=True)
class Reached:
    node: Node
    columns: Sequence[str] = ()
    """The columns that take their values from the changed one. It is empty where the whole model is affected."""
    how: str = ""


@dataclass(frozen=True)
class Impact:
    changed: Sequence[Node]
    models: Sequence[Reached]
    products: Sequence[Product]

    @property
    def owners(self) -> list[str]:
        named: list[Node | Product] = [*self.changed, *(reached.node for reached in self.models), *self.products]
        return sorted({thing.owner for thing in named if thing.owner})


def of_models(project: Project, changed: Sequence[Node]) -> Impact:
    return _impact(project, changed, [Reached(node) for node in project.downstream(changed)])


def of_column(lineage: Lineage, node: Node, column: str) -> Impact:
    """Follows a column downstream. Where it decides a model's rows, as in a filter, it affects every column there."""
    project, name = lineage.project, column.lower()
    own = lineage.as_input(node)
    if not own.listed(name) and not own.is_open:
        raise UserError(f"{node.name} has no column `{column}`.{did_you_mean(column, (n for n, _ in own.columns))}")
    tainted: dict[str, set[str]] = {node.id: {name}}
    reshaped: set[str] = set()

    def reads(origins: Set[Origin]) -> bool:
        return any(parent in tainted and (used == ANY or {used, ANY} & tainted[parent]) for parent, used in origins)

    reached = []
    for child in project.in_order():
        if not any(parent in tainted for parent in child.parents):
            continue
        model = lineage[child]
        shape = model.shape
        columns = [name for name, value in shape.columns if reads(value.origins)]
        passed = [name for parent in shape.passes for name in tainted.get(parent, ()) if parent in shape.passing(name)]
        columns += [name for name in passed if not shape.listed(name)]
        unseen = {parent.id for parent in project.parents(child)} - {parent.id for _, parent in model.tables}
        is_opaque = reads(shape.rest or frozenset()) or any(
            project.nodes[p].kind == "source" and p in tainted for p in unseen
        )
        if is_opaque or reads(shape.rows) or any(parent.id in reshaped for _, parent in model.tables):
            tainted[child.id] = {ANY}
            reshaped.add(child.id)
            reached.append(Reached(child, (), "may use any column" if is_opaque else "its rows depend on it"))
        elif columns or reads(shape.joined_on):
            tainted[child.id] = set(columns)
            reached.append(Reached(child, sorted(set(columns)), "" if columns else "in a join"))
    return _impact(project, [node], reached)


def _impact(project: Project, changed: Sequence[Node], reached: Sequence[Reached]) -> Impact:
    touched = {node.id for node in changed} | {one.node.id for one in reached}
    products = [product for product in project.products if touched.intersection(product.parents)]
    by_id = {one.node.id: one for one in reached}
    models = [by_id[node.id] for node in project.by_layer(one.node for one in reached)]
    return Impact(changed, models, by_level(products))
