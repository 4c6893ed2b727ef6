"""The business days that `layergate build` was asked for."""

from dataclasses import dataclass
from datetime import date


@dataclass(frozen=True)
class Window:
    first: date
    last: date | None = None
    """None for every day from the first on."""

    def __contains__(self, day: date) -> bool:
        return self.first <= day <= (self.last or date.max)

    def flags(self) -> list[str]:
        if self.first == self.last:
            return ["--date", str(self.first)]
        return ["--from", str(self.first), *(["--to", str(self.last)] if self.last else [])]
