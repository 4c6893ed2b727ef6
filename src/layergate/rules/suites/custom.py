"""Loads users' own expectations from expectations/*.py. Defining a subclass is what registers it with GX."""

import os
import sys
import traceback
from pathlib import Path
from types import ModuleType

from layergate.errors import Location, UserError


def load_custom_expectations(folder: Path, root: Path) -> None:
    for file in sorted(file for file in folder.glob("*.py") if not file.name.startswith(".")):
        module = ModuleType(f"layergate_user_expectations_{file.stem}")
        sys.modules[module.__name__] = module
        module.__file__ = str(file)
        try:
            exec(compile(file.read_bytes(), file, "exec"), vars(module))  # leaves no __pycache__ among the suites
        except Exception as error:
            own = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
            line = own[-1] if own else getattr(error, "lineno", None)
            raise UserError(
                f"{type(error).__name__}: {error}", Location(Path(os.path.relpath(file, root)).as_posix(), line)
            ) from None
