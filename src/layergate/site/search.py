"""What the search box of every page looks through. It is a script, since a page on disk may not fetch a file."""

import json
from collections.abc import Iterable
from dataclasses import astuple

from layergate.site.incidents import happened
from layergate.site.markup import plain
from layergate.site.model import ModelView
from layergate.site.overview import Site


def search_script(site: Site, models: Iterable[ModelView]) -> str:
    """Each entry is a name, its kind, its page, its description, its columns with theirs, its table and its owner."""
    entries: list[tuple[str, str, str, str, list[tuple[str, str]], str, str | None]] = [
        (each.name, "product", site.page(each), plain(each.description), [], "", each.owner) for each in site.products
    ]
    for model in models:
        node, columns = model.node, [(column.name, plain(column.description)) for column in model.columns]
        names = f"{'.'.join(filter(None, astuple(node.relation)))} {node.id}"
        entries.append((node.name, node.kind, site.page(node), plain(node.description), columns, names, node.owner))
    for one in reversed(site.record.incidents):
        entries.append(
            (f"#{one.id}", "incident", f"incidents/{one.id}.html", f"{one.subject} {happened(one)}", [], "", None)
        )
    return f"const SEARCH_INDEX = {json.dumps(entries, separators=(',', ':'))};\n"
