"""A project that dbt has just parsed in this process, for commands other than a build."""

from functools import cached_property
from pathlib import Path
from typing import Any

from dbt.adapters.factory import FACTORY
from dbt.context.providers import generate_runtime_model_context

from layergate.dbt.datatests import joining_tests
from layergate.dbt.jobs import audit_tables
from layergate.dbt.manifest import read_project
from layergate.dbt.privacy import privacy_of
from layergate.project.config import Config
from layergate.project.nodes import Node, Relation
from layergate.project.pii import Privacy


class Parsed:
    def __init__(self, manifest: Any, root: Path, config: Config) -> None:
        self.manifest = manifest
        self.runtime_config = next(iter(FACTORY.adapters.values())).config
        self.project = read_project(manifest, root, config, joining_tests(manifest, self.runtime_config))

    @cached_property
    def privacy(self) -> Privacy:
        return privacy_of(self.project, self.manifest, self.runtime_config)

    def audit_table(self, node: Node, suffix: str) -> Relation:
        model = self.manifest.nodes[node.id]
        context = generate_runtime_model_context(model, self.runtime_config, self.manifest)
        return audit_tables(model, context["generate_schema_name"])(suffix)
