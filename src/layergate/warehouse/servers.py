"""Connections to PostgreSQL and MySQL, as destinations and as sources. No error from here holds a secret or a value."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from layergate.errors import UserError
from layergate.text import without_secrets

_DRIVERS = {"postgresql": "postgresql+psycopg", "mysql": "mysql+pymysql"}
_MYSQL_SSL_MODES: dict[str, dict[str, Any]] = {
    "REQUIRED": {"verify_mode": False, "check_hostname": False},
    "VERIFY_CA": {"verify_mode": True, "check_hostname": False},
    "VERIFY_IDENTITY": {"verify_mode": True, "check_hostname": True},
}
"""PyMySQL's `ssl` options for each `ssl-mode` that requires TLS."""
_OTHER_NAMES = {"postgres": "postgresql", "mariadb": "mysql"}


def parsed_url(address: str, *others: str) -> sa.URL:
    """Parses a connection URL, and normalises its `drivername` to postgresql, mysql or one of `others`."""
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
    # The rest of the password would be taken for the host or the database, and printed.
    if "@" in (url.host or "") or (url.password and "@" in (url.database or "") and "%40" not in address):
        raise UserError("Its URL has an @ in the password. Write that as %40.")
    return url


@contextmanager
def connected(url: sa.URL, **settings: Any) -> Iterator[sa.Connection]:
    """Connects and opens one transaction. A driver's error becomes a `UserError`."""
    try:
        with _open(url, settings) as connection, connection.begin():
            yield connection
    except sa.exc.SQLAlchemyError as error:
        raise UserError(_explained(getattr(error, "orig", error))) from None
    except Exception as error:  # a cursor that is used directly raises the driver's own errors
        if not type(error).__module__.startswith(("psycopg", "pymysql")):
            raise
        raise UserError(_explained(error)) from None


def _open(url: sa.URL, settings: dict[str, Any]) -> sa.Connection:
    if url.drivername == "mysql":
        url, options = _with_mysql_tls(url)
        options["charset"] = "utf8mb4"
    else:  # without an encoding, a SQL_ASCII database gives bytes in place of text
        options = {"client_encoding": url.query.get("client_encoding", "utf8")}
        options["prepare_threshold"] = None  # a pooler may give the next transaction another session
    url, options = url.set(drivername=_DRIVERS[url.drivername]), options | {"connect_timeout": 10}
    try:
        return sa.create_engine(url, poolclass=sa.NullPool, connect_args=options, **settings).connect()
    except (TypeError, ValueError, OSError, NotImplementedError) as error:
        if unknown := re.search(r"unexpected keyword argument '([\w.-]+)'", str(error)):
            raise UserError(f"Its URL has the option `{unknown[1]}`, which PyMySQL does not know. Remove it.") from None
        cause = f"a certificate or key: {error.strerror}" if isinstance(error, OSError) else "its options or password"
        raise UserError(f"Its URL cannot be used, because of {cause}.") from None


def _with_mysql_tls(url: sa.URL) -> tuple[sa.URL, dict[str, Any]]:
    """Converts the URL's `ssl-mode` and certificates, as MySQL's own clients spell them, to PyMySQL's options."""
    spelled = {re.sub(r"[-_]", "", name).lower(): name for name in url.query}
    given = {
        part: str(url.query[spelled[f"ssl{part}"]])
        for part in ("mode", "ca", "capath", "cert", "key", "cipher")
        if f"ssl{part}" in spelled
    }
    taken = [spelled[f"ssl{part}"] for part in given]
    rest, mode = url.difference_update_query(taken), given.pop("mode", "").upper()
    if not mode:
        return rest.update_query_dict({f"ssl_{part}": value for part, value in given.items()}), {}
    if mode in ("DISABLED", "PREFERRED"):
        return rest, {"ssl_disabled": True} if mode == "DISABLED" else {"ssl": given} if given else {}
    if mode not in _MYSQL_SSL_MODES:
        raise UserError(f"In its URL, `ssl-mode` should be DISABLED, PREFERRED, {', '.join(_MYSQL_SSL_MODES)}.")
    has_ca = "ca" in given or "capath" in given
    if mode != "REQUIRED" and not has_ca:
        raise UserError(f"In its URL, `ssl-mode={mode}` needs `ssl-ca`, the file of the authority's certificate.")
    return rest, {"ssl": given | _MYSQL_SSL_MODES["VERIFY_CA" if mode == "REQUIRED" and has_ca else mode]}


def _explained(error: Exception) -> str:
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if "CharacterNotInRepertoire" in kinds and "0x00" not in str(error):
        return "The database holds text that is not UTF-8. Name its encoding in the URL, as in ?client_encoding=latin1."
    if "InsufficientPrivilege" in kinds and "row-level security" in str(error):
        return "Row-level security applies to this role on the table. Use a role that has BYPASSRLS."
    if "DataError" in kinds or "Incorrect" in str(error):
        return "One of the values cannot be carried over, such as infinity or a NUL character."
    if "IntegrityError" in kinds:
        return "A constraint on the server refused one of the rows."
    return without_secrets(str(error).strip().partition("\n")[0]).rstrip(".") + "."
