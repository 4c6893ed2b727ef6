"""What the search box of every page looks through. It is a script, since a page on disk may not fetch a file."""

import json
from collections.abc import Iterable

from layergate.site.markup import plain
from layergate.site.model import ModelView
from layergate.site.overview import Site


def search_script(site: Site, models: Iterable[ModelView]) -> str:
    """Each entry is a name, its kind, its page, its description, and its columns with theirs."""
    entries: list[tuple[str, str, str, str, list[tuple[str, str]]]] = [
        (product.name, "product", site.page(product), plain(product.description), []) for product in site.products
    ]
    for model in models:
        node, columns = model.node, [(column.name, plain(column.description)) for column in model.columns]
        entries.append((node.name, node.kind, site.page(node), plain(node.description), columns))
    return f"const SEARCH_INDEX = {json.dumps(entries, separators=(',', ':'))};\n"
