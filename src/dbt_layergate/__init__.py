"""What dbt discovers. dbt loads this for every project, so it does nothing without a layergate.yml."""

import re
from pathlib import Path

from dbt.flags import get_flags
from dbt.plugins import dbtPlugin
from dbt.version import __version__ as dbt_version

SUPPORTED = ("1.10.", "1.11.", "1.12.", "1.13.")


def is_gated(root: Path) -> bool:
    """Whether a project has a layergate.yml, or a package that has one."""
    if (root / "layergate.yml").is_file():
        return True
    settings = root / "dbt_project.yml"
    text = settings.read_text(encoding="utf-8", errors="replace") if settings.is_file() else ""
    named = re.search(r"""^packages-install-path: *["']?([^"'#\n]+)""", text, re.M)
    return any((root / (named[1].strip() if named else "dbt_packages")).glob("*/layergate.yml"))


class Layergate(dbtPlugin):
    def initialize(self) -> None:
        if not is_gated(Path(getattr(get_flags(), "PROJECT_DIR", None) or ".")):
            return
        if not dbt_version.startswith(SUPPORTED):  # before any import of what another version may lack
            raise RuntimeError(f"layergate cannot gate dbt-core {dbt_version}. Install dbt-core 1.10 to 1.13.")
        from layergate.dbt.patches import install

        install()


plugins = [Layergate]
