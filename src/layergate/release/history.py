"""What a product's releases so far mean: which are live, whether it is held, and which to keep."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Origin, Release, now
from layergate.project.config import KEPT_RELEASES, Config
from layergate.release.store import ReleaseStore


@dataclass(frozen=True)
class Version:
    """One release of a product, wherever it went and however often it was found to be current."""

    first: Release
    at: Sequence[str]
    """The destinations that hold it now."""
    is_rolled_back: bool
    kept_for: str

    @property
    def number(self) -> str:
        return number_of(self.first.version)

    @property
    def failed(self) -> list[str]:
        """The checks that failed without blocking."""
        return [f"{rule} on {model}" for model, rules in self.first.gate.items() for rule in rules]

    @property
    def checks(self) -> str:
        total, failed = self.first.checks, len(self.failed)
        return f"{failed} failed" if total is None else f"{total - failed} of {total} met"

    @property
    def state(self) -> str:
        said = [f"current at {', '.join(self.at)}"] if self.at else ["rolled back"] * self.is_rolled_back
        return "; ".join([*said, *[f"kept for {self.kept_for}"] * bool(self.kept_for)])


def versions(releases: Sequence[Release]) -> list[Version]:
    """Newest first."""
    by_version, live = defaultdict(list), current(releases)
    for release in releases:
        by_version[release.version].append(release)
    return [
        Version(
            own[0],
            [release.destination for release in live if release.version == version],
            all(release.rolled_back_at for release in own),
            max(release.kept_for for release in own),
        )
        for version, own in sorted(by_version.items(), reverse=True)
    ]


def not_rolled_back(releases: Sequence[Release]) -> list[Release]:
    return [release for release in releases if not release.rolled_back_at]


def held_since(releases: Sequence[Release]) -> datetime | None:
    """A rollback holds a product until `layergate resume` has released it again."""
    rolled_back = max(filter(None, (release.rolled_back_at for release in releases)), default=None)
    return rolled_back if rolled_back and all(release.released_at <= rolled_back for release in releases) else None


def current(releases: Sequence[Release]) -> list[Release]:
    """What each destination holds."""
    return list({release.destination: release for release in not_rolled_back(releases)}.values())


def versions_to_keep(releases: Sequence[Release], config: Config) -> set[str]:
    """The newest few, the last of each day for as many days or as long as `keep` says, and those of a close."""
    made, keep = {r.version: r.released_at for r in reversed(not_rolled_back(releases))}, config.releases.keep
    ordered = sorted(made)
    last_of_day = sorted({config.day_of(made[version]): version for version in ordered}.values())
    if isinstance(keep, int):
        kept = {*ordered[-keep:], *last_of_day[-keep:]}
    else:
        replaced = {version: made[later] for version, later in pairwise(ordered)}
        kept = {v for v in [*ordered[-KEPT_RELEASES:], *last_of_day] if replaced.get(v, now()) > now() - keep}
    return {*kept, *ordered[-2:], *(release.version for release in releases if release.kept_for)}


def releases_to_keep(releases: Sequence[Release], config: Config) -> set[int]:
    """The ids of those rolled back or kept at a close, each destination's last, and its first of each kept version."""
    products = {release.product for release in releases}
    kept = {name: versions_to_keep([r for r in releases if r.product == name], config) for name in products}
    first = {(r.product, r.destination, r.version): r.id for r in reversed(releases) if r.version in kept[r.product]}
    last = {(r.product, r.destination): r.id for r in releases}
    return {*first.values(), *last.values(), *(r.id for r in releases if r.rolled_back_at or r.kept_for)}


def held_message(product: str, since: datetime, config: Config) -> str:
    return f"{product} is held since its rollback at {config.local(since)}. To release it: layergate resume {product}"


def number_of(version: str) -> str:
    """The number by which users know a release."""
    return version.partition("-")[0].lstrip("0")


def version_of(run: Origin) -> str:
    return f"{run.id:08}-{run.invocation_id[:8]}"


def own_versions(ledger: Ledger, store: ReleaseStore, product: str) -> set[str]:
    """The kept releases that this ledger's target wrote, whether or not they reached a destination."""
    kept, own = store.versions(), {release.version for release in ledger.releases.where(product=product)}
    numbers = (version.partition("-")[0] for version in kept - own)
    runs = [ledger.origins.find(id=int(number), target=ledger.target) for number in numbers if number.isdecimal()]
    return kept & (own | {version_of(run) for run in runs if run})
