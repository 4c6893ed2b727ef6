"""Loads a release into new OpenSearch indexes, then moves every alias to them in one step."""

import json
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

import sqlalchemy as sa
from opensearchpy import OpenSearch, exceptions, helpers

from layergate.errors import UserError
from layergate.release.contents import CONTENTS
from layergate.release.destination import MARK, Destination, ReleaseFile, Stamp, Table
from layergate.warehouse.columns import FLOATS, Column, Kind
from layergate.warehouse.sql import literal, local_time, quote

BULK_BYTES = 1_000_000
"""This is below the default request size limit of hosted servers and proxies."""
_TEXT = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 8191}}}
_TYPES = {
    Kind.INTEGER: "long",
    Kind.DECIMAL: "double",
    Kind.FLOAT: "float",
    Kind.DOUBLE: "double",
    Kind.BOOLEAN: "boolean",
    Kind.DATE: "date",
    Kind.TIMESTAMP: "date",
    Kind.ZONED: "date",
}


@contextmanager
def search_server(url: sa.URL, names: Sequence[str]) -> Iterator[Destination]:
    """`opensearch://user:password@host:9200/prefix?ca_certs=file`. `opensearch+http` is without TLS."""
    logging.getLogger("opensearch").disabled = True  # it quotes documents
    client = OpenSearch(
        [{"host": url.host, "port": url.port or 9200}],
        use_ssl=url.drivername == "opensearch",
        ca_certs=url.query.get("ca_certs"),
        http_auth=(url.username, url.password or "") if url.username else None,
        timeout=120,
        max_retries=0,  # a bulk request that is sent again would double its rows
    )
    try:
        yield Search(client, url.database or "", names)
    except exceptions.ConnectionError as error:
        fix = (
            "Check `ca_certs`, or use opensearch+http:// without TLS." if isinstance(error, exceptions.SSLError) else ""
        )
        raise UserError(f"Cannot reach {url.host}:{url.port or 9200}. {fix}".strip()) from None
    except exceptions.TransportError as error:
        raise UserError(f"OpenSearch answered {error.status_code}: {str(error.error)[:200]}.") from None
    except exceptions.OpenSearchException as error:
        raise UserError(f"OpenSearch cannot be used: {type(error).__name__}.") from None
    finally:
        client.close()


class Search(Destination):
    def __init__(self, client: OpenSearch, prefix: str, names: Sequence[str]) -> None:
        super().__init__(names)
        self._client = client
        self._aliases = {name: (prefix + name).lower() for name in names}
        self._aliases[CONTENTS] = (prefix + CONTENTS).lower().lstrip("_")  # no name may start with that
        for alias in (alias for alias in self._aliases.values() if not re.fullmatch(r"[^\W_][\w.-]{0,200}", alias)):
            raise UserError(f"`{alias}` cannot name an index. Use letters, digits, `_` and `-`.")

    def stamps(self) -> dict[str, Stamp | None]:
        stamps: dict[str, Stamp | None] = {}
        for name in self.names:
            for meta in self._current(name).values():
                stamps[name] = Stamp(meta["run"], meta.get("version", "")) if "run" in meta else None
        return stamps

    def restamp(self, stamp: Stamp) -> None:
        for index, meta in [item for name in self.names for item in self._current(name).items()]:
            self._client.indices.put_mapping(index=index, body={"_meta": meta | vars(stamp)})

    def holds(self, release: ReleaseFile, names: Sequence[str]) -> bool:
        """Compares only the columns and the row counts."""
        return all(
            (table := release.tables.get(name))
            and meta["layergate"] == table.mark
            and self._client.count(index=index)["count"] == release.count(table)
            for name in names
            for index, meta in self._current(name).items()
        )

    def replace_all(self, release: ReleaseFile, stamp: Stamp) -> None:
        actions: list[dict[str, Any]] = []
        for table in release.tables.values():
            actions += self._next_index(release, table, vars(stamp), lambda _: True)

        def is_replaced(meta: dict[str, Any]) -> bool:  # each product has an index of its own behind that alias
            return meta.get("product") == release.product or not release.tables.keys().isdisjoint(
                meta.get("tables", ())
            )

        about = {"product": release.product, "tables": list(release.tables)}
        actions += self._next_index(release, release.contents, about, is_replaced)
        self._client.indices.update_aliases(body={"actions": actions})

    def overwrite(self, release: ReleaseFile, stamp: Stamp) -> None:
        for _ in range(2):  # a release leaves the indexes of the one before
            self.replace_all(release, stamp)

    def _next_index(
        self, release: ReleaseFile, table: Table, about: dict[str, Any], replaces: Callable[[dict[str, Any]], bool]
    ) -> list[dict[str, Any]]:
        """Loads a new index with `about` in its metadata, and returns the alias actions that swap it in."""
        alias = self._aliases[table.name]
        current = [index for index, meta in self._current(table.name).items() if replaces(meta)]
        # The index before the new one stays until the next release, for searches that are under way.
        for old, meta in self._metadata(f"{alias}--*").items():
            is_spare = old not in current and re.fullmatch("[0-9a-f]{12}", old[len(alias) + 2 :])
            if is_spare and _is_ours(meta) and replaces(meta):
                self._client.indices.delete(index=old)
        index = f"{alias}--{uuid4().hex[:12]}"
        self._load(release, table, index, about)
        return [move for old in current for move in self._moves(old, index)] or [
            {"add": {"index": index, "alias": alias}}
        ]

    def _moves(self, old: str, new: str) -> Iterator[dict[str, Any]]:
        """Every alias of the old index moves with its filter and routing, which may be all that hides some rows."""
        mappings = self._client.indices.get_mapping(index=f"{old},{new}")
        before, after = (mappings[index]["mappings"].get("properties", {}) for index in (old, new))
        changed = [field for field in before if before[field].get("type") != after.get(field, {"type": ""}).get("type")]
        for alias, settings in self._client.indices.get_alias(index=old)[old]["aliases"].items():
            condition = json.dumps(settings.get("filter", {}), ensure_ascii=False)
            for field in (field for field in changed if re.search(rf"(?<!\w){re.escape(field)}(?!\w)", condition)):
                problem = f"It would drop `{field}` or change its type, but the filter of the alias {alias} names it."
                raise UserError(f"{problem} Change that filter first.")
            yield {"remove": {"index": old, "alias": alias}}
            yield {"add": {"index": new, "alias": alias, **settings}}

    def _current(self, name: str) -> dict[str, dict[str, str]]:
        found = self._metadata(self._aliases[name])
        if not all(map(_is_ours, found.values())):
            raise UserError(f"It has an index {self._aliases[name]} that layergate did not create. Remove it.")
        return found

    def _metadata(self, name: str) -> dict[str, dict[str, str]]:
        """The `_meta` of each index that matches a name or a pattern."""
        found = self._client.indices.get_mapping(index=name, params={"ignore_unavailable": "true"})
        return {index: about["mappings"].get("_meta", {}) for index, about in found.items()}

    def _load(self, release: ReleaseFile, table: Table, index: str, about: dict[str, Any]) -> None:
        name = quote(table.name)
        for column in (column for column in table.columns if column.kind in FLOATS):
            if release.database.rows(f"select 1 from {name} where not isfinite({quote(column.name)}) limit 1"):
                raise UserError(f"`{column.name}` of {table.name} holds NaN or infinity, which JSON cannot.")
        fields = {
            c.name: {"type": _TYPES[c.kind]} if c.kind in _TYPES else _TEXT for c in table.columns if not c.is_nested
        }
        mappings = {"_meta": {"layergate": table.mark, **about}, "date_detection": False, "properties": fields}
        self._client.indices.create(index=index, body={"mappings": mappings})
        members = (f"{literal(json.dumps(c.name) + ':')} || coalesce({_as_json(c)}, 'null')" for c in table.columns)
        select = f"select '{{' || concat_ws(',', {', '.join(members)}) || '}}' from {name}"
        documents = (document for rows in release.database.batches(select) for (document,) in rows)
        for _, refusal in helpers.streaming_bulk(
            self._client, documents, 5000, BULK_BYTES, index=index, raise_on_error=False, yield_ok=False, max_retries=3
        ):
            error = refusal["index"].get("error") or {}  # whose reason goes on to quote the value
            field = re.search(r"field \[(.*?)\]", str(error.get("reason")), re.I)
            raise UserError(
                f"OpenSearch refused a row of {table.name}{f', in `{field[1]}`' if field else ''}: {error.get('type')}."
            )
        self._client.indices.refresh(index=index)
        release.check_count(table, self._client.count(index=index)["count"])


def _is_ours(meta: dict[str, str]) -> bool:
    return meta.get("layergate", "").startswith(MARK)


def _as_json(column: Column) -> str:
    value = quote(column.name)
    if column.kind in (Kind.DECIMAL, Kind.INTEGER):  # `to_json` would round them to a double
        return f"{value}::varchar"
    if column.kind in (Kind.TIMESTAMP, Kind.ZONED):
        local, suffix = (value, "") if column.kind is Kind.TIMESTAMP else (local_time(value, "UTC"), "Z")
        value = f"replace({local}::varchar, ' ', 'T') || '{suffix}'"
    return f"to_json({value if column.kind in _TYPES or column.is_nested else f'({value})::varchar'})::varchar"
