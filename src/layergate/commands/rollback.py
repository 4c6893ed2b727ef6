"""`layergate rollback`, `resume` and `take-over`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from layergate.dbt.identity import location_of
from layergate.dbt.invoke import build, parse_project
from layergate.ledger.ledger import Ledger
from layergate.project.config import load_config
from layergate.project.place import Place
from layergate.release.products import released_product
from layergate.release.releaser import Releaser


def roll_back(place: Place, exposure: str, say: Callable[[str], None]) -> None:
    with _releaser(place, exposure) as releaser:
        releaser.roll_back(say)


def resume(place: Place, exposure: str, say: Callable[[str], None]) -> bool:
    """Releases a held product as the warehouse has it now, by a build of only its views. Returns whether it did."""
    with _releaser(place, exposure) as releaser:
        if not releaser.held_since():
            say(f"{exposure} is not held.")
            return True
        selection = [f"exposure:{exposure}", *(f"1+exposure:{exposure},{view}" for view in releaser.views)]
    status = build(place, ["--select", *selection, "--indirect-selection", "cautious"], resuming=exposure)
    with _releaser(place, exposure) as releaser:
        if is_held := releaser.held_since():
            say(f"{exposure} is still held. Repair that, and run this again.")
    return not (status or is_held)


def take_over(place: Place, exposure: str, destinations: Sequence[str], say: Callable[[str], None]) -> None:
    with _releaser(place, exposure) as releaser:
        releaser.take_over(destinations, say)


@contextmanager
def _releaser(place: Place, exposure: str) -> Iterator[Releaser]:
    config = load_config(place.root, "destinations")
    parsed = parse_project(place, config)
    product = released_product(parsed.project, exposure)
    with Ledger.of(place, config) as ledger, ledger.locks.closing():
        here = location_of(parsed.runtime_config.credentials, ledger) if ledger.is_in_warehouse else None
        yield Releaser(parsed.project, ledger, product, here)
