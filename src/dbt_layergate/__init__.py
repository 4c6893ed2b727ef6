"""What dbt discovers. dbt loads this for every project, so it does nothing without a layergate.yml."""

from pathlib import Path

from dbt.flags import get_flags
from dbt.plugins import dbtPlugin
from dbt.version import __version__ as dbt_version

SUPPORTED = ("1.10.", "1.11.", "1.12.")


class Layergate(dbtPlugin):
    def initialize(self) -> None:
        if not Path(getattr(get_flags(), "PROJECT_DIR", None) or ".", "layergate.yml").is_file():
            return
        if not dbt_version.startswith(SUPPORTED):  # before any import of what another version may lack
            raise RuntimeError(f"layergate cannot gate dbt-core {dbt_version}. Install dbt-core 1.10, 1.11 or 1.12.")
        from layergate.dbt.patches import install

        install()


plugins = [Layergate]
