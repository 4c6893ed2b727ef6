"""`layergate rollback` and `layergate take-over`. They read no table of the warehouse."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from layergate.dbt.identity import location_of
from layergate.dbt.invoke import parse_project
from layergate.errors import UserError, did_you_mean
from layergate.ledger.ledger import Ledger
from layergate.project.config import load_config
from layergate.project.place import Place
from layergate.release.products import check_products
from layergate.release.releaser import Releaser


def roll_back(place: Place, exposure: str, say: Callable[[str], None]) -> None:
    with _releaser(place, exposure) as releaser:
        releaser.roll_back(say)


def take_over(place: Place, exposure: str, destinations: Sequence[str], say: Callable[[str], None]) -> None:
    with _releaser(place, exposure) as releaser:
        releaser.take_over(destinations, say)


@contextmanager
def _releaser(place: Place, exposure: str) -> Iterator[Releaser]:
    config = load_config(place.root, "destinations")
    parsed = parse_project(place, config)
    project = parsed.project
    check_products(project)
    released = {product.name: product for product in project.products if product.release_to}
    if exposure not in released:
        raise UserError(f"There is no exposure `{exposure}` with `release_to`.{did_you_mean(exposure, released)}")
    with Ledger.of(place, config) as ledger, ledger.locks.closing():
        here = location_of(parsed.runtime_config.credentials, ledger) if ledger.is_in_warehouse else None
        yield Releaser(project, ledger, released[exposure], here)
