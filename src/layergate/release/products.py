"""What each product releases, and where to."""

import re
from itertools import combinations

from layergate.errors import Location, UserError, did_you_mean
from layergate.project.config import FILE
from layergate.project.graph import Project
from layergate.project.nodes import Node, Product
from layergate.release.contents import CONTENTS
from layergate.release.destination import RowKey
from layergate.rules.metrics.domain import sql_column


def tables_of(project: Project, product: Product) -> dict[str, Node]:
    return {node.relation.name: node for node in project.parents(product)}


def released_product(project: Project, exposure: str) -> Product:
    check_products(project)
    released = {product.name: product for product in project.products if product.release_to}
    if exposure not in released:
        raise UserError(f"There is no exposure `{exposure}` with `release_to`.{did_you_mean(exposure, released)}")
    return released[exposure]


def row_key(node: Node) -> RowKey:
    return RowKey([sql_column(key) or key for key in node.row_key], node.partition or "dt")


def check_products(project: Project) -> None:
    known = [FILE, *project.config.destinations]
    holders: dict[tuple[str, str], str] = {}
    for product in (product for product in project.products if product.release_to):
        nodes, where = project.parents(product), Location(product.path)
        for name in (name for name in product.release_to if name not in known):
            problem = f"{product.name} is released to `{name}`, which is not under `destinations` in layergate.yml."
            raise UserError(problem + did_you_mean(name, known), where)
        for node in (node for node in nodes if node.files or not node.holds_rows):
            raise UserError(f"{product.name} cannot release {node.name}, which is no table or view.", where)
        names = {node.relation.name.lower() for node in nodes}
        if CONTENTS in names:
            raise UserError(f"Every release has its own table {CONTENTS}. Give that model another alias.", where)
        if not nodes:
            raise UserError(f"`{product.name}` has no model to release. List some under its `depends_on`.", where)
        for one, other in combinations(nodes, 2):
            if one.relation.name.lower() == other.relation.name.lower():
                problem = f"`{product.name}` would release both {one.name} and {other.name} as {one.relation.name}."
                raise UserError(f"{problem} Give one of them another alias.", where)
        if re.search(r"^\.|[/\\]", product.name):
            raise UserError(f"`{product.name}` cannot name a release file. Use letters, digits and `_`.", where)
        for place in ((server, name) for server in product.release_to if server != FILE for name in sorted(names)):
            if (first := holders.setdefault(place, product.name)) != product.name:
                problem = (
                    f"{first} and {product.name} both release {place[1]} to {place[0]}, so one would change the other."
                )
                raise UserError(f"{problem} Give each a destination of its own.", where)
