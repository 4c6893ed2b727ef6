"""`views: store`: a view that has a critical rule or a test is built as a table, so that it can hold rows back."""

from typing import Any

from layergate.gate.account import can_block
from layergate.project.graph import Project
from layergate.rules.rule import Suite
from layergate.rules.suites.loading import load_suites, suite_files


def store_views(manifest: Any, project: Project) -> None:
    views = {node.id for node in project.nodes.values() if node.materialized == "view"}
    suites = load_suites(project) if views & suite_files(project).keys() else {}
    for view in views:
        if can_block(project, project.nodes[view], suites.get(view, Suite())):
            manifest.nodes[view].config.materialized = "table"
