"""Releases one product to each of its destinations, and rolls a release back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from layergate.errors import UserError, did_you_mean
from layergate.gate.outcomes import without_values
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Origin, Release, now
from layergate.project.commit import commit_of
from layergate.project.config import FILE
from layergate.project.graph import Project
from layergate.project.nodes import Product
from layergate.release.contents import DataDates, data_dates, write_contents
from layergate.release.destination import Stamp, release_file
from layergate.release.destinations import opened
from layergate.release.history import (
    held_message,
    held_since,
    not_rolled_back,
    own_versions,
    version_of,
    versions_to_keep,
)
from layergate.release.migrations import add_contents
from layergate.release.ownership import ForeignRelease, Ownership
from layergate.release.products import row_key, tables_of
from layergate.release.readiness import BuildState
from layergate.release.store import ReleaseStore, fingerprint
from layergate.warehouse.base import QueryError, Warehouse
from layergate.warehouse.downloads import export

_KEEPING = "Set `releases.folder` to a place that every machine shares, such as an s3:// URL."


@dataclass(frozen=True)
class Outcome:
    product: Product
    destination: str
    message: str
    state: str
    """`released`, `held` or `failed`."""


class Releaser:
    def __init__(self, project: Project, ledger: Ledger, product: Product, location: str | None = None) -> None:
        """Outside a build, `location` says where the warehouse is if it holds the ledger, as a copy of it would too."""
        self._project, self._ledger, self._product, self._location = project, ledger, product, location
        self._store = ReleaseStore(project, product)

    def history(self, destination: str) -> list[Release]:
        return self._ledger.releases.where(product=self._product.name, destination=destination)

    @property
    def views(self) -> list[str]:
        return [node.name for node in self._project.parents(self._product) if node.materialized == "view"]

    def held_since(self) -> datetime | None:
        return held_since(self._ledger.releases.where(product=self._product.name))

    def release(self, warehouse: Warehouse, state: BuildState, *, resumes: bool = False) -> Iterator[Outcome]:
        """Releases to each destination that has had no release since one of the product's models was built.

        A failed release is therefore retried.
        """
        product, pipeline = self._product, state.pipeline(self._product)
        last = {
            name: max((r.rolled_back_at or r.released_at for r in self.history(name)), default=None)
            for name in product.release_to
        }
        due = [name for name, at in last.items() if not pipeline or any(state.is_built_since(n, at) for n in pipeline)]
        if not (due := list(last) if resumes else due):
            return
        if not resumes and (since := self.held_since()):
            yield Outcome(product, "", held_message(product.name, since, self._project.config), "held")
            return
        if held := self._other_target() or state.obstacle(product, max(filter(None, last.values()), default=None)):
            yield Outcome(product, "", f"{product.name} is not released: {held}.", "held")
            return
        made: list[Release] = []
        for name in due:
            try:
                made = made or [self._make_release(warehouse, state)]
                yield self._delivered(replace(made[0], destination=name), state.run)
            except ForeignRelease as error:
                yield Outcome(product, name, f"The release of {product.name} to {name} is refused. {error}", "failed")
            except (UserError, OSError) as error:
                has_pii = any(column.pii for node in self._project.nodes.values() for column in node.columns)
                may_quote_pii = has_pii and isinstance(error, QueryError) and "IO Error" not in str(error)
                why = without_values(str(error)) if may_quote_pii else error
                message = f"The release of {product.name} to {name} failed. {why} The next build tries again."
                yield Outcome(product, name, message, "failed")
        self._delete_old_files()

    def roll_back(self, say: Callable[[str], None]) -> None:
        """Returns every destination to the release before the newest.

        Running it again finishes a rollback that failed part way.
        """
        product, config = self._product, self._project.config
        if why := self._other_target():
            raise UserError(f"Cannot roll {product.name} back: {why}.")
        live = {name: not_rolled_back(self.history(name)) for name in product.release_to}
        versions = sorted({release.version for releases in live.values() for release in releases})
        kept = self._store.versions().intersection(versions[:-1])
        if not kept:
            is_lost = len(versions) > 1 and not self._store.has(versions[-1])
            why = f" The ledger has one, but {config.releases.folder} does not. {_KEEPING}" if is_lost else ""
            raise UserError(f"No earlier release of {product.name} is kept.{why}")
        earlier = next(r for releases in live.values() for r in releases if r.version == max(kept))
        add_contents(self._project, self._ledger, product, earlier)
        for name, releases in live.items():
            if releases and releases[-1].version == versions[-1]:
                try:
                    self._deliver(name, earlier.version, None)
                except ForeignRelease as error:
                    raise UserError(f"Cannot roll {product.name} back at {name}. {error}") from None
                except (UserError, OSError) as error:
                    raise UserError(f"Cannot roll {product.name} back at {name}. {error} Run this again.") from None
                for release in (release for release in releases if release.version > earlier.version):
                    self._ledger.releases.change(release, rolled_back_at=now())
                if earlier.version not in [release.version for release in releases]:
                    self._ledger.releases.add(replace(earlier, destination=name))
                made = config.local(earlier.released_at, to_the_second=True)
                say(f"{product.name} at {name} is back to the release of {made}.")
        say(f"No build releases it until you run: layergate resume {product.name}")

    def take_over(self, destinations: Sequence[str], say: Callable[[str], None]) -> None:
        """Stamps each destination with the target's last run, and leaves its rows."""
        product, tables = self._product, list(tables_of(self._project, self._product))
        for name in (name for name in destinations if name not in product.release_to):
            raise UserError(f"{product.name} is not released to `{name}`.{did_you_mean(name, product.release_to)}")
        if not (run := self._ledger.origins.find(target=self._ledger.target)):
            raise UserError(f"The ledger has no run of the target {self._ledger.target}. Run `dbt build` first.")
        if why := self._other_target():
            raise UserError(f"Cannot take {product.name} over: {why}.")
        for name in destinations:
            try:
                with opened(self._project.config, self._store, name, tables) as place:
                    place.restamp(Stamp(run.invocation_id))
            except (UserError, OSError) as error:
                raise UserError(f"Cannot take {product.name} over at {name}. {error}") from None
            say(f"This project now releases {product.name} to {name}. Its next release replaces what is there.")

    def deliver_again(self, destination: str) -> bool:
        """Replaces a destination's rows with the kept copy of its release, if it holds one."""
        tables = list(tables_of(self._project, self._product))
        last = next(reversed(not_rolled_back(self.history(destination))), None)
        with opened(self._project.config, self._store, destination, tables) as place:
            stamps = place.stamps()
            owners = Ownership(self._ledger, self._store, self._product.name, destination, last).owners(place, stamps)
        if not owners:
            return False
        if why := self._other_target():
            raise UserError(f"This target may not change it: {why}.")
        if not (last and self._store.has(last.version)):
            raise UserError("The copy of its release is not kept here. Its next release replaces it.")
        add_contents(self._project, self._ledger, self._product, last)
        return self._deliver(destination, last.version, None, whole=True)

    def released_at(self, destination: str) -> datetime | None:
        """When the destination's live release was last made or found to be current."""
        return next((release.released_at for release in not_rolled_back(self.history(destination))[::-1]), None)

    def live_file(self, destination: str) -> Path | None:
        """The kept copy of the destination's live release."""
        for release in not_rolled_back(self.history(destination))[-1:]:
            if not self._store.has(release.version):
                raise UserError(f"The copy of its release is not in {self._project.config.releases.folder}. {_KEEPING}")
            return self._store.kept(release.version)
        return None

    def _other_target(self) -> str | None:
        """Says why this target may not release, if it may not.

        This keeps a developer's build from overwriting what the dashboards read.
        """
        own = self._project.config.releases.target or self._ledger.releases.first_target(product=self._product.name)
        return f"only the target {own} releases it (`releases.target`)" if own and own != self._ledger.target else None

    def _make_release(self, warehouse: Warehouse, state: BuildState) -> Release:
        nodes, run = tables_of(self._project, self._product), state.run
        tables = {name: node.in_sql for name, node in nodes.items()}
        content, dates = fingerprint(warehouse, tables), data_dates(warehouse, self._project, nodes)
        releases = self._ledger.releases.where(product=self._product.name)
        same = max(not_rolled_back(releases), key=lambda release: release.version, default=None)
        if same and same.content == content and self._kept_dates(same.version) == dates:
            version = same.version
        else:
            version = version_of(run)
            with self._store.writing(version) as file:
                export(warehouse, tables, file)
                write_contents(file, self._product.name, dates, now(), run.invocation_id)
        results = {node.id: state.last[node.id] for node in state.pipeline(self._product) if node.id in state.last}
        names, waivers = self._project.names, (w for w in self._ledger.history.waivers() if w.node_id in results)
        return Release(
            self._product.name,
            "",
            version,
            content,
            run.id,
            {names[i]: [rule.id for rule in result.rules if not rule.success] for i, result in results.items()},
            data_date=min(filter(None, dates.values()), default=None),
            commit=commit_of(self._project.root),
            checks=sum(len(result.rules) for result in results.values()),
            waivers=[f"{w.rule_id} on {names[w.node_id]} for {w.day}, by {w.given_by}: {w.reason}" for w in waivers],
        )

    def _kept_dates(self, version: str) -> DataDates | None:
        if not self._store.has(version):
            return None
        with release_file(self._store.kept(version)) as release:
            return release.data_dates()

    def _delivered(self, release: Release, run: Origin) -> Outcome:
        product, name = self._product, release.destination
        is_there = not self._deliver(name, release.version, run)
        self._ledger.releases.add(replace(release, released_at=now()))
        said = (
            f"The release of {product.name} at {name} is up to date."
            if is_there
            else f"Released {product.name} to {name}."
        )
        if name == FILE and self._store.is_temporary:
            said += f" It will be lost, since this is a temporary copy of the project. {_KEEPING}"
        return Outcome(product, name, said, "released")

    def _deliver(self, name: str, version: str, run: Origin | None, *, whole: bool = False) -> bool:
        """Returns whether anything was written. A rollback has no `run`, and leaves the owner as it is."""
        last = next(reversed(not_rolled_back(self.history(name))), None)
        ownership = Ownership(self._ledger, self._store, self._product.name, name, last)
        with (
            release_file(self._store.kept(version)) as release,
            opened(self._project.config, self._store, name, list(release.tables)) as place,
        ):
            stamps = place.stamps()
            owners = ownership.owners(place, stamps)
            for owner in owners if run or self._location else ():
                ownership.check_warehouse(owner, run or replace(owner, warehouse=None, location=self._location))
            if not whole and [stamp and stamp.version for stamp in stamps.values()] == [version] * len(release.tables):
                return False
            by = run or max(owners, key=lambda one: one.id, default=None)
            by = by or self._ledger.origins.find(target=self._ledger.target)
            assert by, "a ledger with a release has a run"
            release.keys = {name: row_key(node) for name, node in tables_of(self._project, self._product).items()}
            if whole:
                place.overwrite(release, Stamp(by.invocation_id, version))
                return True
            held = {stamp and stamp.version for stamp in map(stamps.get, release.tables)}
            if place.takes_changes and len(held) == 1 and (earlier := held.pop()) and self._store.has(earlier):
                release.follow(self._store.kept(earlier))
            place.replace_all(release, Stamp(by.invocation_id, version))
        return True

    def _delete_old_files(self) -> None:
        """Another project may share the folder, so only files that this ledger's runs wrote are deleted."""
        releases = self._ledger.releases.where(product=self._product.name)
        wanted = versions_to_keep(releases, self._project.config)
        for version in own_versions(self._ledger, self._store, self._product.name).difference(wanted):
            self._store.discard(version)
