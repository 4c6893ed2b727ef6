"""Lets a build run its first models' SQL while GX is still being imported.

A mistake in a suite must stop a build before it writes, and only GX can find one. So a build goes ahead only with the
very suites and project that an earlier build found sound. Whatever reads a rule then waits until the suites are loaded.
"""

import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from layergate.errors import UserError
from layergate.project.graph import Project
from layergate.rules.rule import Rule, Suite
from layergate.rules.suites.loading import all_files, import_gx, load_suites
from layergate.text import digest


@dataclass(frozen=True)
class _Outline:
    """What a build must know of sound suites before it has their rules."""

    suites: dict[str, tuple[str | None, bool]]
    """By gated node, its suite's `pattern` and `prepares`."""
    seal: str
    """A digest of those, and of all that they were made from. A node that was lost from them would go ungated."""


def _outlined(suites: dict[str, Suite]) -> dict[str, tuple[str | None, bool]]:
    return {node_id: (suite.pattern, suite.prepares) for node_id, suite in suites.items()}


_JSON = TypeAdapter(_Outline)


def load_ahead(project: Project, memo: Path) -> dict[str, Suite]:
    """Gives what `load_suites` does. `memo` is the file in which one build leaves the outline for the next."""
    if "great_expectations" in sys.modules or not (files := all_files(project)):
        return load_suites(project)
    try:
        texts = [(project.relative(file), file.read_bytes()) for file in files]
    except OSError:
        return load_suites(project)
    versions = version("layergate"), version("great_expectations")
    origin = digest(versions, texts, sorted(project.nodes.items()), sorted(project.gating.tests), project.config.layers)
    with suppress(OSError, ValidationError):
        outline = _JSON.validate_json(memo.read_bytes())
        if outline.seal == digest(origin, outline.suites):
            loading = _Loading(project, outline, memo)
            return {i: Suite(_Awaited(partial(loading.rules, i)), *rest) for i, rest in outline.suites.items()}
    suites = load_suites(project)
    outlined = _outlined(suites)
    with suppress(OSError):
        memo.write_bytes(_JSON.dump_json(_Outline(outlined, digest(origin, outlined))))
    return suites


class _Loading:
    def __init__(self, project: Project, outline: _Outline, memo: Path) -> None:
        self._project, self._outline, self._memo = project, outline, memo
        self._suites: dict[str, Suite] | None = None
        self._lock, self._importing = threading.Lock(), threading.Thread(target=import_gx, name="layergate-gx")
        self._importing.start()

    def rules(self, node_id: str) -> Sequence[Rule]:
        with self._lock:
            if self._suites is None:
                self._importing.join()
                self._suites = self._load()
            return self._suites[node_id].rules

    def _load(self) -> dict[str, Suite]:
        """A suite can still differ, as when it is edited meanwhile, or a custom expectation imports what is gone."""
        try:
            suites = load_suites(self._project)
            if _outlined(suites) != self._outline.suites:
                raise UserError("A suite changed while this build was starting. Run it again.")
        except UserError:
            self._memo.unlink(missing_ok=True)
            raise
        return suites


class _Awaited(Sequence[Rule]):
    def __init__(self, rules: Callable[[], Sequence[Rule]]) -> None:
        self._rules = rules

    def __getitem__(self, index: Any) -> Any:
        return self._rules()[index]

    def __len__(self) -> int:
        return len(self._rules())
