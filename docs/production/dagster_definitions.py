"""Dagster's assets: one for each model, with a check for each suite and dbt test."""

import os
from collections.abc import Iterator
from typing import Any

from dagster import AssetExecutionContext, Definitions
from dagster_dbt import DbtCliResource, DbtProject, dbt_assets

project = DbtProject(os.environ["WAREHOUSE_PROJECT"])  # run `dbt parse` there when you deploy


@dbt_assets(manifest=project.manifest_path, project=project)
def warehouse(context: AssetExecutionContext, dbt: DbtCliResource) -> Iterator[Any]:
    yield from dbt.cli(["build"], context=context).stream()


defs = Definitions(assets=[warehouse], resources={"dbt": DbtCliResource(project)})
