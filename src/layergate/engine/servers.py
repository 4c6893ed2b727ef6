"""Connections to PostgreSQL and MySQL, as destinations and as sources. No error from here holds a secret or a value."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from layergate.errors import UserError
from layergate.text import without_secrets

_DRIVERS: dict[str, tuple[str, dict[str, Any]]] = {
    "postgresql": ("postgresql+psycopg", {}),
    "mysql": ("mysql+pymysql", {"charset": "utf8mb4"}),
}
_OTHER_NAMES = {"postgres": "postgresql", "mariadb": "mysql"}


def parsed_url(address: str, *others: str) -> sa.URL:
    """Its `drivername` is postgresql, mysql or one of `others`."""
    schemes = [*_DRIVERS, *others]
    scheme = address.strip().partition("://")[0]
    scheme = scheme if scheme in others else scheme.partition("+")[0]
    if (scheme := _OTHER_NAMES.get(scheme, scheme)) not in schemes:
        raise UserError(f"Its URL should start with {' or '.join(f'{name}://' for name in schemes)}.")
    try:
        url = sa.make_url(address.strip()).set(drivername=scheme)
    except (sa.exc.ArgumentError, ValueError):
        raise UserError(
            f"Its URL should be {scheme}://user:password@host:port/name, with a number as the port."
        ) from None
    if "@" in (url.host or ""):  # the rest of the password would be taken for the host, and printed
        raise UserError("Its URL has an @ in the password. Write that as %40.")
    return url


@contextmanager
def connected(url: sa.URL, **settings: Any) -> Iterator[sa.Connection]:
    """In one transaction."""
    driver, options = _DRIVERS[url.drivername]
    options = options | {"connect_timeout": 10}
    engine = sa.create_engine(url.set(drivername=driver), poolclass=sa.NullPool, connect_args=options, **settings)
    try:
        with engine.begin() as connection:
            yield connection
    except (sa.exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
        raise UserError(_explained(getattr(error, "orig", error))) from None


def _explained(error: Exception) -> str:
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if "DataError" in kinds or "Incorrect" in str(error):
        return "One of the values cannot be carried over, such as infinity or a NUL character."
    if "IntegrityError" in kinds:
        return "A constraint on the server refused one of the rows."
    return without_secrets(str(error).strip().partition("\n")[0]).rstrip(".") + "."
