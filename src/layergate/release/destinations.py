"""Where a release goes: the file, or a server. No error from here holds a secret or a data value."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import sqlalchemy as sa

from layergate.engine.warehouse import Warehouse
from layergate.errors import UserError
from layergate.project.config import FILE, Config
from layergate.release.mysql import MySQL
from layergate.release.postgresql import PostgreSQL
from layergate.release.server import Server
from layergate.release.shelf import Shelf
from layergate.text import without_secrets

SERVERS: dict[str, type[Server]] = {"postgresql": PostgreSQL, "postgres": PostgreSQL, "mysql": MySQL, "mariadb": MySQL}


def deliver(config: Config, shelf: Shelf, destination: str, version: str, *, is_there: bool = False) -> bool:
    """`is_there` says that this version was delivered before, so only what has since gone missing is replaced.

    Returns whether anything was written.
    """
    if destination == FILE:
        if is_due := not (is_there and shelf.current.exists()):
            shelf.swap_in(version)
        return is_due
    with _connected(config.destinations[destination], shelf.kept(version)) as server:
        if is_due := not is_there or server.marks() != {table.name: table.mark for table in server.tables}:
            server.replace_all()
    return is_due


@contextmanager
def _connected(address: str, file: Path) -> Iterator[Server]:
    try:
        url = sa.make_url(address)
        kind = SERVERS[url.get_backend_name()]
    except (sa.exc.ArgumentError, ValueError, KeyError):
        raise UserError("Its URL should start with postgresql:// or mysql://.") from None
    if "@" in (url.host or ""):  # the rest of the password would be taken for the host, and printed
        raise UserError("Its URL has an @ in the password. Write that as %40.")
    engine = sa.create_engine(url.set(drivername=kind.DRIVER), poolclass=sa.NullPool, connect_args=kind.OPTIONS)
    try:
        with engine.begin() as connection, duckdb.connect(file, read_only=True) as release:
            yield kind(connection, Warehouse(release))
    except (sa.exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error, duckdb.Error) as error:
        raise UserError(_explained(getattr(error, "orig", error))) from None


def _explained(error: Exception) -> str:
    if any(kind.__name__ == "DataError" for kind in type(error).__mro__) or "Incorrect" in str(error):
        return "The server cannot store one of the values, such as infinity or a NUL character."
    if any(kind.__name__ == "IntegrityError" for kind in type(error).__mro__):
        return "A constraint on the server refused one of the rows."
    return without_secrets(str(error).strip().partition("\n")[0]).rstrip(".") + "."
