"""Makes importing GX cheaper, as every gated build pays for it."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

RARELY_USED = ("altair", "scipy", "scipy.stats")
"""A third of GX's import time, for the charts and statistics of one expectation."""


class _OnFirstUse(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name == "__path__" and sys._getframe(1).f_globals["__name__"].startswith("great_expectations"):
            raise AttributeError(name)  # `from scipy import stats` looks for it, and can do without
        if (child := f"{self.__name__}.{name}") in RARELY_USED:
            return _OnFirstUse(child)
        if sys.modules.get(self.__name__) is self:  # GX needs it after all
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


@contextmanager
def cheaply() -> Iterator[None]:
    """Only GX is handed the stand-ins, so enter this before dbt starts its threads."""
    if "great_expectations" in sys.modules or not gc.isenabled():
        yield
        return
    standing_in = {name: _OnFirstUse(name) for name in RARELY_USED if "." not in name and name not in sys.modules}
    for name, module in standing_in.items():
        module.__spec__ = find_spec(name)  # for whoever only asks whether it is installed
    sys.modules.update(standing_in)
    gc.disable()  # what an import creates lives as long as the process, so searching it for garbage is wasted
    try:
        yield
    finally:
        for name in (name for name, module in standing_in.items() if sys.modules.get(name) is module):
            del sys.modules[name]
        gc.freeze()
        gc.enable()
