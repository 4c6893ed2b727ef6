"""Gives each suite a test node in the manifest, so that dbt selects, counts and reports it as it does its own tests."""

import hashlib
from typing import Any

from dbt.artifacts.resources import DependsOn, FileHash, TestConfig
from dbt.contracts.graph.nodes import SingularTestNode
from dbt.node_types import NodeType

from layergate.dbt.data_tests import SUITE_TAG
from layergate.project.graph import Project
from layergate.rules.suites.loading import suite_files


def suite_test_id(package: str, model: str) -> str:
    return f"test.{package}.{_name(model)}.{SUITE_TAG}"


def _name(model: str) -> str:
    return f"suite_{model.replace('.', '_')}"


def add_suite_tests(manifest: Any, project: Project) -> None:
    for node_id, files in suite_files(project).items():
        node, subject = project.nodes[node_id], manifest.expect(node_id)
        if not node.holds_rows or node.files:  # landed files have no table to test
            continue
        name, path = _name(node.name), project.relative(files[-1])
        content = hashlib.sha256(b"".join(file.read_bytes().replace(b"\r\n", b"\n") for file in files)).hexdigest()
        code = f"-- layergate runs {path}, whose checksum is {content}\nselect 1 where false"
        test = SingularTestNode(
            name=name,
            alias=name,
            resource_type=NodeType.Test,
            package_name=subject.package_name,
            path=f"{name}.sql",
            original_file_path=path,
            unique_id=suite_test_id(subject.package_name, node.name),
            fqn=[subject.package_name, name],
            database=subject.database,
            schema=subject.schema,
            checksum=FileHash.from_contents(code),
            raw_code=code,  # which is what state:modified compares
            config=TestConfig(tags=[SUITE_TAG], store_failures=False),
            tags=[SUITE_TAG],
            depends_on=DependsOn(nodes=[node_id]),
        )
        manifest.nodes[test.unique_id] = test
