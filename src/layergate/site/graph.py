"""The lineage page's data. It is a script, since a page that is opened from disk may not fetch a file."""

import json
from collections.abc import Iterable
from typing import Any

from layergate.lineage.facts import Origin
from layergate.project.nodes import Node, Product
from layergate.site.overview import Site


def graph_script(site: Site) -> str:
    things: list[Node | Product] = [*site.nodes, *site.products]
    index = {thing.id: position for position, thing in enumerate(things)}

    def listed(origins: Iterable[Origin]) -> list[tuple[int, str]]:
        return sorted((index[node_id], column) for node_id, column in origins if node_id in index)

    def of_node(node: Node) -> dict[str, Any]:
        shape, result = site.lineage[node].shape, site.record.results.get(node.id)
        names = [name for name, _ in site.lineage.as_input(node).columns if name]
        if shape.is_open and not site.withheld(node).everything:
            names += [name.lower() for schema in site.record.schemas.get(node.id, ())[-1:] for name in schema.columns]
        updated = site.record.updated_at.get(node.id)
        return {
            "layer": node.layer,
            "level": site.project.level(node),
            "state": site.state(node),
            "kind": node.materialized,
            "rules": len(site.lineage.suites[node.id].rules) if node.id in site.lineage.suites else 0,
            "built": site.project.config.local(result.started_at) if result else None,
            "hours": round((site.written_at - updated).total_seconds() / 3600, 1) if updated else None,
            "columns": [
                (name, listed((shape.listed(name) or shape.unlisted(name)).origins)) for name in dict.fromkeys(names)
            ],
            "passes": [index[node_id] for node_id in shape.passes if node_id in index],
            "rest": listed(shape.rest or ()),
            "deciding": listed(shape.rows | shape.joined_on),
        }

    def of_product(product: Product) -> dict[str, Any]:
        own = {"layer": "products", "level": product.level, "state": site.product_state(product), "kind": "product"}
        return own | {"hours": None, "columns": [], "passes": [], "rest": [], "deciding": []}

    nodes = [
        {"key": thing.name if site.by_name[thing.name] is thing else thing.id, "name": thing.name}
        | {"page": site.page(thing), "owner": thing.owner, "day": site.data_date(thing)}
        | {"parents": [index[parent.id] for parent in site.project.parents(thing)]}
        | (of_node(thing) if isinstance(thing, Node) else of_product(thing))
        for thing in things
    ]
    graph = {"layers": [*site.project.layers(), "products"], "nodes": nodes}
    return f"const GRAPH = {json.dumps(graph, separators=(',', ':'), default=str)};\n"
