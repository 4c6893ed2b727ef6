"""Where a release goes: the file, a database or a search index."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from layergate.engine.duck import DuckDB
from layergate.engine.servers import connected, parsed_url
from layergate.errors import UserError, needs_extra
from layergate.project.config import FILE, Config
from layergate.release.mysql import MySQL
from layergate.release.postgresql import PostgreSQL
from layergate.release.server import Destination
from layergate.release.shelf import Shelf

SEARCH = ("opensearch", "opensearch+http")


def deliver(config: Config, shelf: Shelf, destination: str, version: str, *, is_there: bool = False) -> bool:
    """`is_there` says that this version was delivered before, so only what has since gone missing is replaced.

    Returns whether anything was written.
    """
    if destination == FILE:
        if is_due := not (is_there and shelf.current.exists()):
            shelf.swap_in(version)
        return is_due
    with _opened(config.destinations[destination], shelf.kept(version)) as server:
        if is_due := not is_there or server.marks() != {table.name: table.mark for table in server.tables}:
            server.replace_all()
    return is_due


@contextmanager
def _opened(address: str, file: Path) -> Iterator[Destination]:
    url = parsed_url(address, *SEARCH)
    try:
        release = duckdb.connect(file, read_only=True)
    except duckdb.Error as error:
        raise UserError(f"Cannot read the kept release. {error}") from None
    with release:
        if url.drivername in SEARCH:
            with needs_extra("opensearch", "A release to OpenSearch"):
                from layergate.release.opensearch import search_server
            with search_server(url, DuckDB(release)) as search:
                yield search
        else:
            with connected(url) as connection:
                yield (PostgreSQL if url.drivername == "postgresql" else MySQL)(connection, DuckDB(release))
