"""Releases one product to each of its destinations, and takes a release back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import uuid4

from layergate.engine.warehouse import QueryError, Warehouse
from layergate.errors import UserError
from layergate.gate.outcomes import without_values
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Release, now
from layergate.project.graph import Project
from layergate.project.nodes import Product
from layergate.release.destinations import deliver
from layergate.release.products import tables_of
from layergate.release.readiness import Standing
from layergate.release.shelf import Shelf, fingerprint


@dataclass(frozen=True)
class Outcome:
    product: Product
    destination: str
    message: str
    state: str
    """`released`, `held` or `failed`."""


class Releaser:
    def __init__(self, project: Project, ledger: Ledger, product: Product) -> None:
        self._project, self._ledger, self._product = project, ledger, product
        self._shelf = Shelf(project, product)

    def history(self, destination: str) -> list[Release]:
        return self._ledger.releases.where(product=self._product.name, destination=destination)

    def release(self, warehouse: Warehouse, standing: Standing, run_id: int) -> Iterator[Outcome]:
        """To each destination that has had none since a model of the product was built, so a failed one is retried."""
        product, pipeline = self._product, standing.pipeline(self._product)
        last = {
            name: max((r.rolled_back_at or r.released_at for r in self.history(name)), default=None)
            for name in product.release_to
        }
        due = [
            name for name, at in last.items() if not pipeline or any(standing.is_built_since(n, at) for n in pipeline)
        ]
        if not due:
            return
        if held := self._other_target() or standing.obstacle(product, max(filter(None, last.values()), default=None)):
            yield Outcome(product, "", f"{product.name} is not released: {held}.", "held")
            return
        gate = {
            node.name: [rule.id for rule in standing.last[node.id].rules if not rule.success]
            for node in pipeline
            if node.id in standing.last
        }
        made: list[Release] = []
        for name in due:
            try:
                made = made or [self._made(warehouse, run_id, gate)]
                yield self._delivered(replace(made[0], destination=name))
            except (UserError, OSError) as error:
                why = (
                    without_values(str(error))
                    if isinstance(error, QueryError) and "IO Error" not in str(error)
                    else error
                )
                message = f"The release of {product.name} to {name} failed. {why} The next build tries again."
                yield Outcome(product, name, message, "failed")
        self._tidy()

    def roll_back(self, say: Callable[[str], None]) -> None:
        """Every destination goes back to the release before the newest, so a second try finishes a failed one."""
        product, config = self._product, self._project.config
        if why := self._other_target():
            raise UserError(f"Cannot roll {product.name} back: {why}.")
        standing = {name: _standing(self.history(name)) for name in product.release_to}
        versions = sorted({release.version for releases in standing.values() for release in releases})
        if len(versions) < 2 or not self._shelf.kept(versions[-2]).exists():
            raise UserError(f"No earlier release of {product.name} is kept.")
        earlier = next(r for releases in standing.values() for r in releases if r.version == versions[-2])
        for name, releases in standing.items():
            if releases and releases[-1].version == versions[-1]:
                try:
                    deliver(config, self._shelf, name, earlier.version)
                except (UserError, OSError) as error:
                    raise UserError(f"Cannot roll {product.name} back at {name}. {error} Run this again.") from None
                for release in (release for release in releases if release.version == versions[-1]):
                    self._ledger.releases.change(release, rolled_back_at=now())
                if earlier.version not in [release.version for release in releases]:
                    self._ledger.releases.add(replace(earlier, destination=name))
                say(f"{product.name} at {name} is back to the release of {config.local(earlier.released_at)}.")

    def released_at(self, destination: str) -> datetime | None:
        """When the release that stands was last made or found to be current."""
        return next((release.released_at for release in _standing(self.history(destination))[::-1]), None)

    def _other_target(self) -> str | None:
        """Otherwise a developer's build would overwrite what the dashboards read."""
        own = self._project.config.releases.target or self._ledger.releases.first_target(product=self._product.name)
        return f"only the target {own} releases it (`releases.target`)" if own and own != self._ledger.target else None

    def _made(self, warehouse: Warehouse, run_id: int, gate: dict[str, list[str]]) -> Release:
        tables = tables_of(self._project, self._product)
        content = fingerprint(warehouse, tables)
        newest = _standing(self._ledger.releases.where(product=self._product.name))
        same = max(newest, key=lambda release: release.version, default=None)
        if same and same.content == content and self._shelf.kept(same.version).exists():
            version = same.version
        else:
            version = f"{run_id:08}-{uuid4().hex[:8]}"
            self._shelf.write(warehouse, tables, version)
        return Release(self._product.name, "", version, content, run_id, gate)

    def _delivered(self, release: Release) -> Outcome:
        product, name = self._product, release.destination
        current, everywhere = _standing(self.history(name))[-1:], self._ledger.releases.where(product=product.name)
        newest = max((standing.version for standing in _standing(everywhere)), default="")
        if any(r.rolled_back_at and r.content == release.content and r.version > newest for r in everywhere):
            return Outcome(
                product, name, f"{product.name} is not released to {name}: these rows were rolled back.", "held"
            )
        is_there = bool(current) and current[0].version == release.version
        is_there &= not deliver(self._project.config, self._shelf, name, release.version, is_there=is_there)
        self._ledger.releases.add(replace(release, released_at=now()))
        said = (
            f"The release of {product.name} at {name} is up to date."
            if is_there
            else f"Released {product.name} to {name}."
        )
        return Outcome(product, name, said, "released")

    def _tidy(self) -> None:
        if versions := sorted({r.version for r in _standing(self._ledger.releases.where(product=self._product.name))}):
            self._shelf.keep_only(versions[-self._project.config.releases.keep :])


def _standing(releases: Sequence[Release]) -> list[Release]:
    return [release for release in releases if not release.rolled_back_at]
