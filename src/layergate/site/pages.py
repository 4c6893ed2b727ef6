"""Renders the site: an overview of the layers, and a page per model."""

import hashlib
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from layergate import text
from layergate.errors import UserError
from layergate.ledger.records import ModelResult, Run, now
from layergate.project.graph import Project
from layergate.project.nodes import Node, Product

TEMPLATES = Path(__file__).parent / "templates"


@dataclass(frozen=True)
class Site:
    project: Project
    target: str
    run: Run | None
    results: Mapping[str, ModelResult]

    def write(self, folder: Path) -> Path:
        jinja = Environment(
            loader=FileSystemLoader(TEMPLATES),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        jinja.globals.update(site=self, project=self.project, count=text.count, generated=now())
        try:
            shutil.rmtree(folder, ignore_errors=True)
            (folder / "models").mkdir(parents=True)
            shutil.copyfile(TEMPLATES / "site.css", folder / "site.css")
            for node in self.project.nodes.values():
                page = jinja.get_template("model.html").render(root="../", node=node, result=self.results.get(node.id))
                (folder / self.page(node)).write_text(page, encoding="utf-8")
            (folder / "index.html").write_text(jinja.get_template("index.html").render(root=""), encoding="utf-8")
        except OSError as error:
            raise UserError(f"Cannot write the site to {folder}: {error.strerror}.") from None
        return folder / "index.html"

    def page(self, node: Node) -> str:
        """A plain name is the file's name. Any other gets a digest, so that no two collide on any file system."""
        plain = re.sub(r"[^a-z0-9_.]", "-", node.name.lower())[:100]
        is_own = plain == node.name and node.id.split(".")[1] == self.project.name
        return f"models/{plain}{'' if is_own else '-' + hashlib.sha256(node.id.encode()).hexdigest()[:8]}.html"

    def in_layer(self, layer: str) -> list[Node]:
        return sorted((node for node in self.project.nodes.values() if node.layer == layer), key=lambda node: node.name)

    def state(self, node: Node) -> str:
        result = self.results.get(node.id)
        if result is None:
            return "not built" if node.holds_rows and node.kind != "source" else "not checked"
        if result.status != "published":
            return result.status
        return "stale" if result.stale_from else "warning" if any(rule.warns for rule in result.rules) else "published"

    def holding_up(self, product: Product) -> list[Node]:
        """The nodes of a product's pipeline that did not publish, root causes first."""
        order = ["blocked", "error", "interrupted", "skipped", "stale", "not built"]
        troubled = [node for node in self.project.ancestors(product) if self.state(node) in order]
        return sorted(troubled, key=lambda node: order.index(self.state(node)))

    def local(self, moment: datetime) -> str:
        return self.project.config.local(moment)
