"""Checks that the release at a destination came from this ledger and this warehouse, before it is replaced."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from layergate.errors import UserError
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Origin, Release
from layergate.release.destination import Destination, Stamp, release_file
from layergate.release.store import ReleaseStore


class ForeignRelease(UserError):
    def __init__(self, whose: str, product: str, destination: str, target: str) -> None:
        command = shlex.join(["layergate", "take-over", product, destination, "--target", target])
        super().__init__(
            f"It holds a release from {whose}, which was left as it is. If this project is to release there from now "
            f"on, as after a move or a lost ledger, run `{command}`."
        )


def version_of(run: Origin) -> str:
    return f"{run.id:08}-{run.invocation_id[:8]}"


def own_versions(ledger: Ledger, store: ReleaseStore, product: str) -> set[str]:
    """The kept releases that this ledger's target wrote, whether or not they reached a destination."""
    kept, own = store.versions(), {release.version for release in ledger.releases.where(product=product)}
    numbers = (version.partition("-")[0] for version in kept - own)
    runs = [ledger.origins.find(id=int(number), target=ledger.target) for number in numbers if number.isdecimal()]
    return kept & (own | {version_of(run) for run in runs if run})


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
            found.append(self._owner_of_unstamped(place, unstamped))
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

    def _owner_of_unstamped(self, place: Destination, names: list[str]) -> Origin | None:
        """0.2.0 left no stamp. Its tables belong to a ledger that released there, if they match its last release."""
        if not self.last_release:
            return None
        if self.store.has(self.last_release.version):
            with release_file(self.store.kept(self.last_release.version)) as release:
                if not place.holds(release, names):
                    return None
        elif self.store.versions() - own_versions(self.ledger, self.store, self.product):
            return None  # another project has released through this folder since, and deleted our copy
        return self.ledger.origins.find(id=self.last_release.run_id)

    def _refusal(self, whose: str) -> ForeignRelease:
        return ForeignRelease(whose, self.product, self.destination, self.ledger.target)
