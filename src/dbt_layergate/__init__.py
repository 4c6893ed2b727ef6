"""What dbt discovers. dbt loads this for every project, so it does nothing without a layergate.yml."""

from pathlib import Path

from dbt.flags import get_flags
from dbt.plugins import dbtPlugin


class Layergate(dbtPlugin):
    def initialize(self) -> None:
        if Path(getattr(get_flags(), "PROJECT_DIR", None) or ".", "layergate.yml").is_file():
            from layergate.dbt.patches import install

            install()


plugins = [Layergate]
