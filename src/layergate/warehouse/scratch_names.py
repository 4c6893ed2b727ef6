"""Names for scratch tables that outlast a killed process, by which another can tell whether they are in use."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import uuid4

LONGEST_BUILD_SECONDS = 2 * 24 * 3600


@dataclass(frozen=True)
class ScratchNames:
    owner: str = "adhoc"
    """It stands for the project and its target."""
    run: str = ""

    def new(self) -> str:
        """It is short, since a materialization adds suffixes of its own."""
        return f"tmp_{self.owner}_{self.run[:8]}_{int(time.time())}_{uuid4().hex[:8]}"

    def is_left_over(self, name: str, interrupted: Sequence[str]) -> bool:
        """Whether it is of one of the interrupted runs, or of any other and too old to be in use."""
        run, made = f"{name.lower().removeprefix(own := f'tmp_{self.owner}_')}_".split("_")[:2]
        is_old = not made.isdecimal() or time.time() - int(made) > LONGEST_BUILD_SECONDS
        is_dead = bool(run) and any(each.startswith(run) for each in interrupted)
        return name.lower().startswith(own) and (is_old or is_dead)
