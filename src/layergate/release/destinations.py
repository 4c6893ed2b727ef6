"""Where a release goes: the file, a database, a search index or Redis."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from layergate.errors import needs_extra
from layergate.project.config import FILE, Config
from layergate.project.graph import Project
from layergate.project.nodes import Product
from layergate.release.destination import Destination
from layergate.release.file import File, RemoteFile
from layergate.release.mysql import MySQL
from layergate.release.postgresql import PostgreSQL
from layergate.release.products import tables_of
from layergate.release.store import ReleaseStore
from layergate.warehouse.servers import connected, parsed_url

SEARCH, REDIS = ("opensearch", "opensearch+http"), ("redis", "rediss")


@contextmanager
def opened(config: Config, store: ReleaseStore, destination: str, tables: Sequence[str]) -> Iterator[Destination]:
    if destination == FILE:
        yield (RemoteFile if store.is_remote else File)(store, tables)
        return
    url = parsed_url(config.destinations[destination], *SEARCH, *REDIS)
    if url.drivername in SEARCH:
        with needs_extra("opensearch", "A release to OpenSearch"):
            from layergate.release.opensearch import search_server
        with search_server(url, tables) as search:
            yield search
    elif url.drivername in REDIS:
        with needs_extra("redis", "A release to Redis"):
            from layergate.release.redis import redis_server
        with redis_server(url, tables) as cache:
            yield cache
    else:
        with connected(url) as connection:
            yield (PostgreSQL if url.drivername == "postgresql" else MySQL)(connection, tables)


def is_emptied(project: Project, product: Product, destination: str) -> bool:
    """Whether it is a Redis that lacks one of the product's tables."""
    config, tables = project.config, list(tables_of(project, product))
    if destination == FILE or parsed_url(config.destinations[destination], *SEARCH, *REDIS).drivername not in REDIS:
        return False
    with opened(config, ReleaseStore(project, product), destination, tables) as cache:
        return len(cache.stamps()) < len(tables)
