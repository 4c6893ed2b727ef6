"""What each product releases, and where to."""

from layergate.errors import Location, UserError, did_you_mean
from layergate.project.config import FILE
from layergate.project.graph import Project
from layergate.project.nodes import Node, Product


def tables_of(project: Project, product: Product) -> dict[str, Node]:
    return {node.relation.name: node for node in project.parents(product)}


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
        if not nodes or len(names) < len(nodes):
            raise UserError(f"To be released, {product.name} must depend on models, each of another name.", where)
        for place in ((server, name) for server in product.release_to if server != FILE for name in sorted(names)):
            if (other := holders.setdefault(place, product.name)) != product.name:
                problem = (
                    f"{other} and {product.name} both release {place[1]} to {place[0]}, so one would change the other."
                )
                raise UserError(f"{problem} Give each a destination of its own.", where)
