"""`views: store`: a view that has a critical rule or a test is built as a table, so that it can hold rows back."""

from typing import Any

from layergate.project.graph import Project
from layergate.rules.rule import Suite
from layergate.rules.suites.loading import load_suites, suite_files


def store_views(manifest: Any, project: Project) -> None:
    views = {node.id for node in project.nodes.values() if node.materialized == "view"}
    suites = load_suites(project) if views & suite_files(project).keys() else {}
    for view in views:
        rules = suites.get(view, Suite()).rules
        if view in project.gating.tests or any(r.severity == "critical" and not r.after_publish for r in rules):
            manifest.nodes[view].config.materialized = "table"
