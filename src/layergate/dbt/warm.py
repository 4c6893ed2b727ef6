"""A project that is parsed once, and then built many times by one process."""

import pickle
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dbt.adapters.base.impl import DEFAULT_BASE_BEHAVIOR_FLAGS

from layergate.dbt import invoke
from layergate.dbt.connection import last_engine
from layergate.project.config import load_config
from layergate.project.place import Place
from layergate.rules.suites.loading import SUITES_DIR


class WarmProject:
    def __init__(self, place: Place, variables: Sequence[str], selection: Sequence[str]) -> None:
        """`variables` and `selection` are dbt's flags for them."""
        self._place = place
        self.parsed = invoke.parse_project(place, load_config(place.root, "alerts"), variables)
        self._files, self._nodes = self._file_versions(), pickle.dumps(self.parsed.manifest.nodes)
        self.selected = invoke.selected_ids(place, selection, self.parsed)

    def build(self, flags: Sequence[str]) -> int:
        """dbt compiles into the nodes, so each build gets copies."""
        manifest = self.parsed.manifest
        manifest.nodes = pickle.loads(self._nodes)
        defaults = list(DEFAULT_BASE_BEHAVIOR_FLAGS)
        try:
            return invoke.build(self._place, flags, manifest=manifest)
        finally:
            last_engine().disconnect()
            DEFAULT_BASE_BEHAVIOR_FLAGS[:] = defaults  # each new adapter adds to this list, and is slower for it

    def has_changed(self) -> bool:
        return self._file_versions() != self._files

    def _file_versions(self) -> dict[Path, tuple[int, int]]:
        root, config = self._place.root, self.parsed.runtime_config
        folders = {*config.all_source_paths, *config.test_paths, config.packages_install_path, SUITES_DIR}
        files = [self._place.profiles / "profiles.yml", *root.glob("*.yml"), root / ".dbtignore"]
        files += [file for folder in folders for file in (root / folder).rglob("*") if "__pycache__" not in file.parts]
        versions = {}
        for file in files:
            with suppress(OSError):  # it is being replaced
                if file.is_file():
                    versions[file] = (status := file.stat()).st_size, status.st_ctime_ns
        return versions
