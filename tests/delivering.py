"""Releases without dbt, for what only the destination decides."""

from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import duckdb

from layergate.project.config import Config
from layergate.release.contents import write_contents
from layergate.release.destination import RowKey, Stamp, release_file
from layergate.release.destinations import opened
from layergate.warehouse.sql import quote

RELEASED_AT = datetime(2024, 3, 2, 1, 30, tzinfo=UTC)


class Series:
    """Releases of one table, `orders`, each of which follows the one before."""

    def __init__(self, url, folder, key):
        self._config, self._folder, self.key, self._last = Config(destinations={"to": url}), folder, key, None

    def send(self, select):
        with duckdb.connect(file := self._folder / f"{uuid4().hex}.duckdb") as connection:
            connection.execute(f"create table orders as {select}")
        write_contents(file, "sales", {"orders": date(2024, 3, 1)}, RELEASED_AT, "run")
        with release_file(file) as release, opened(self._config, None, "to", ["orders"]) as place:
            release.keys = {"orders": RowKey(self.key, "dt")}
            if self._last:
                release.follow(self._last)
            place.replace_all(release, Stamp("run", file.stem))
        self._last = file


def deliver(url, product="sales", day=date(2024, 3, 1), **tables):
    with TemporaryDirectory() as folder:
        file = Path(folder, "release.duckdb")
        with duckdb.connect(file) as connection:
            for name, select in tables.items():
                connection.execute(f"create table {quote(name)} as {select}")
        write_contents(file, product, dict.fromkeys(tables, day), RELEASED_AT, "run")
        with release_file(file) as release, opened(Config(destinations={"to": url}), None, "to", list(tables)) as place:
            place.replace_all(release, Stamp("run", "version"))
