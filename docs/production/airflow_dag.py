"""An Airflow DAG with one task for each model, in Cosmos's default mode."""

import os
from datetime import datetime
from pathlib import Path

from cosmos import DbtDag, ProfileConfig, ProjectConfig

PROJECT = Path(os.environ["WAREHOUSE_PROJECT"])

warehouse = DbtDag(
    dag_id="warehouse",
    project_config=ProjectConfig(PROJECT),
    profile_config=ProfileConfig("nycflights", "dev", profiles_yml_filepath=PROJECT / "profiles.yml"),
    schedule="0 2 * * *",
    start_date=datetime(2024, 1, 1),
    catchup=False,
)
