"""Checks that the release at a destination came from this ledger and this warehouse, before it is replaced."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from layergate.errors import UserError
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Origin, Release
from layergate.release.destination import Destination, Stamp
from layergate.release.migrations import owner_of_unstamped
from layergate.release.store import ReleaseStore


class ForeignRelease(UserError):
    def __init__(self, whose: str, product: str, destination: str, target: str) -> None:
        command = shlex.join(["layergate", "take-over", product, destination, "--target", target])
        super().__init__(
            f"It holds a release from {whose}, which was left as it is. If this project is to release there from now "
            f"on, as after a move or a lost ledger, run `{command}`."
        )


@dataclass(frozen=True)
class Ownership:
    ledger: Ledger
    store: ReleaseStore
    product: str
    destination: str
    last_release: Release | None
    """The release that the destination holds, according to the ledger."""

    def owners(self, place: Destination, stamps: Mapping[str, Stamp | None]) -> list[Origin]:
        """Returns the runs whose releases the destination holds.

        Raises `ForeignRelease` if one is not in this ledger.
        """
        runs = {stamp.run for stamp in stamps.values() if stamp}
        found = [self.ledger.origins.find(invocation_id=run) for run in sorted(runs)]
        if unstamped := [name for name, stamp in stamps.items() if not stamp]:
            found.append(owner_of_unstamped(self.ledger, self.store, self.last_release, place, unstamped))
        if None in found:
            raise self._refusal("a build that is not in this project's ledger")
        return [origin for origin in found if origin]

    def check_warehouse(self, owner: Origin, run: Origin) -> None:
        """A warehouse that was rebuilt in place counts as the same. Among targets, `releases.target` decides."""
        if owner.target == run.target and owner.warehouse and owner.warehouse != run.warehouse:
            last_seen = self.ledger.origins.find(warehouse=owner.warehouse) or owner
            is_copy = self.ledger.origins.is_copy_of(owner.warehouse, run.location)
            if is_copy if self.ledger.is_in_warehouse else last_seen.location != run.location:
                raise self._refusal("another warehouse than the one that this build used")

    def _refusal(self, whose: str) -> ForeignRelease:
        return ForeignRelease(whose, self.product, self.destination, self.ledger.target)
