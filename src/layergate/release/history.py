"""What a product's releases so far mean: which are live, whether it is held, and which to keep."""

from collections.abc import Sequence
from datetime import datetime

from layergate.ledger.records import Release
from layergate.project.config import Config


def not_rolled_back(releases: Sequence[Release]) -> list[Release]:
    return [release for release in releases if not release.rolled_back_at]


def held_since(releases: Sequence[Release]) -> datetime | None:
    """A rollback holds a product until `layergate resume` has released it again."""
    rolled_back = max(filter(None, (release.rolled_back_at for release in releases)), default=None)
    return rolled_back if rolled_back and all(release.released_at <= rolled_back for release in releases) else None


def versions_to_keep(releases: Sequence[Release], config: Config) -> set[str]:
    """The newest few, and the last of each of as many days."""
    made = {r.version: config.day_of(r.released_at) for r in reversed(not_rolled_back(releases))}
    last_of_day = {made[version]: version for version in sorted(made)}
    return {*sorted(made)[-config.releases.keep :], *sorted(last_of_day.values())[-config.releases.keep :]}


def releases_to_keep(releases: Sequence[Release], config: Config) -> set[int]:
    """The ids of those that were rolled back, each destination's last, and its first of each kept version."""
    products = {release.product for release in releases}
    kept = {name: versions_to_keep([r for r in releases if r.product == name], config) for name in products}
    first = {(r.product, r.destination, r.version): r.id for r in reversed(releases) if r.version in kept[r.product]}
    last = {(r.product, r.destination): r.id for r in releases}
    return {*first.values(), *last.values(), *(r.id for r in releases if r.rolled_back_at)}


def held_message(product: str, since: datetime, config: Config) -> str:
    return f"{product} is held since its rollback at {config.local(since)}. To release it: layergate resume {product}"
