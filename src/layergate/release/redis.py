"""Releases to Redis: one hash for each row, at `<table>:<key>`. A release is one transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import redis
import sqlalchemy as sa
from redis.backoff import NoBackoff
from redis.retry import Retry

from layergate.errors import UserError
from layergate.release.contents import CONTENTS
from layergate.release.destination import Destination, ReleaseFile, RowKey, Stamp, Table
from layergate.warehouse.columns import Column, Kind
from layergate.warehouse.sql import literal, quote

MOST_ROWS = 1_000_000
"""Redis answers nobody while it runs a transaction."""
_KEY = "_layergate_key"


@contextmanager
def redis_server(url: sa.URL, names: Sequence[str]) -> Iterator[Destination]:
    """No error is quoted, since one can hold a command with its values."""
    options = {"decode_responses": True, "socket_connect_timeout": 10, "socket_timeout": 120}
    try:
        address = url.render_as_string(hide_password=False)
        with (
            redis.Redis.from_url(address, retry=Retry(NoBackoff(), 0), **options) as client,
            client.pipeline() as transaction,
        ):
            yield Redis(transaction, names)
    except redis.WatchError:
        raise UserError("Something else wrote to its keys during the release, or the connection broke.") from None
    except (redis.AuthenticationError, redis.exceptions.NoPermissionError):
        raise UserError("Redis refuses this user or password, or does not let it write these keys.") from None
    except (redis.ConnectionError, redis.TimeoutError):
        raise UserError(f"Cannot reach {url.host}:{url.port or 6379}.") from None
    except redis.RedisError as error:
        fix = "It must be one writable server with free memory, and not a cluster."
        raise UserError(f"Redis refused the release ({type(error).__name__}). {fix}") from None


def _about(table: str) -> str:
    return f"{CONTENTS}:{table}"


def _index(table: str) -> str:
    """The set of the keys that we have written. No other is ever changed."""
    return f"_layergate_keys:{table}"


class Redis(Destination):
    takes_changes = True

    def __init__(self, transaction: Any, names: Sequence[str]) -> None:
        """Until `multi`, the transaction runs each command at once. It fails if a watched key changes."""
        super().__init__(names)
        self._redis = transaction
        transaction.watch(*map(_about, names), *map(_index, names))

    def stamps(self) -> dict[str, Stamp | None]:
        found = {name: self._redis.hmget(_about(name), "owner", "version") for name in self.names}
        return {name: Stamp(owner, version or "") for name, (owner, version) in found.items() if owner}

    def restamp(self, stamp: Stamp) -> None:
        names = list(self.stamps())
        self._redis.multi()
        for name in names:
            self._redis.hset(_about(name), mapping={"owner": stamp.run, "version": stamp.version})
        self._redis.execute()

    def holds(self, release: ReleaseFile, names: Sequence[str]) -> bool:
        return False  # it is asked only about releases without a stamp

    def replace_all(self, release: ReleaseFile, stamp: Stamp) -> None:
        changes = [(table, *self._changes(release, table)) for table in release.tables.values()]
        self._redis.multi()
        for table, touched, rows in changes:
            if touched:
                self._redis.delete(*touched).srem(_index(table.name), *touched)
            for batch in release.database.batches(rows):
                for key, *values in batch:
                    self._redis.hset(key, mapping=_fields(table, values))
                self._redis.sadd(_index(table.name), *(row[0] for row in batch))
        contents = release.contents
        for name, *values in release.database.rows(f"select table_name, {_texts(contents)} from {CONTENTS}"):
            own = {"owner": stamp.run, "version": stamp.version, "key": _key_names(release, name)}
            self._redis.delete(_about(name)).hset(_about(name), mapping=_fields(contents, values) | own)
        self._redis.execute()

    def _changes(self, release: ReleaseFile, table: Table) -> tuple[set[str], str]:
        """Our keys that go or are written anew, and a query for the rows to write."""
        database, index, key = release.database, _index(table.name), _key_of(release, table)
        rows, earlier = f"select {key} as {_KEY}, {_texts(table)} from {quote(table.name)}", release.earlier(table)
        is_as_left = earlier and self._redis.scard(index) == database.value(f"select count(*) from {earlier}")
        if earlier and is_as_left and self._redis.hget(_about(table.name), "key") == _key_names(release, table.name):
            changed = release.changed(table, earlier, f"{key} as {_KEY}")
            rows = f"select * from ({rows}) semi join {changed} using ({_KEY})"
            asked = [each for (each,) in database.rows(f"select * from {changed}")]
            ours = {
                k for k, is_ours in zip(asked, asked and self._redis.smismember(index, asked), strict=True) if is_ours
            }
        else:
            ours = set(self._redis.sscan_iter(index, count=10_000))
        if new := [each for (each,) in database.rows(f"select {_KEY} from ({rows})") if each not in ours]:
            self._redis.watch(*new)
            if taken := self._redis.exists(*new):
                raise UserError(
                    f"It has {taken:,} of the keys {table.name}:… already, and layergate did not write them. "
                    "Delete those, or give the model another alias."
                )
        return ours, rows


def _key_names(release: ReleaseFile, table: str) -> str:
    return ":".join(release.keys[table].unique)


def _key_of(release: ReleaseFile, table: Table) -> str:
    """SQL for each row's key. It raises unless every row has one of its own."""
    columns = table.named(release.keys.get(table.name, RowKey()).unique)
    if not columns:
        raise UserError(f"Redis needs a key for each row. Give {table.name} a `unique_key` that names its columns.")
    if release.count(table) > MOST_ROWS:
        raise UserError(f"{table.name} has more than {MOST_ROWS:,} rows, which is the limit for Redis.")
    key = " || ':' || ".join([literal(table.name), *map(_text, columns)])
    if release.database.value(f"select count(distinct {key}) from {quote(table.name)}") != release.count(table):
        joined = " once its columns are joined by `:`" if len(columns) > 1 else ""
        raise UserError(f"The `unique_key` of {table.name} is NULL in some rows, or is the same in several{joined}.")
    return key


def _fields(table: Table, values: Sequence[str | None]) -> dict[str, str]:
    return {column.name: value for column, value in zip(table.columns, values, strict=True) if value is not None}


def _texts(table: Table) -> str:
    return ", ".join(map(_text, table.columns))


def _text(column: Column) -> str:
    name = quote(column.name)
    if column.kind is Kind.ZONED:
        return f"(timezone('UTC', {name})::varchar || '+00')"
    return f"to_json({name})::varchar" if column.is_nested else f"{name}::varchar"
