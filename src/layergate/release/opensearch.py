"""Loads a release into new OpenSearch indexes, then moves every alias to them in one step."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

import sqlalchemy as sa
from opensearchpy import OpenSearch, exceptions, helpers

from layergate.engine.columns import FLOATS, Column, Kind
from layergate.engine.sql import literal, local_time, quote
from layergate.engine.warehouse import Warehouse
from layergate.errors import UserError
from layergate.release.server import MARK, Destination, Table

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
def search_server(url: sa.URL, release: Warehouse) -> Iterator[Destination]:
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
        yield Search(client, url.database or "", release)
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
    def __init__(self, client: OpenSearch, prefix: str, release: Warehouse) -> None:
        super().__init__(release)
        self._client = client
        self._aliases = {table.name: (prefix + table.name).lower() for table in self.tables}
        for alias in (alias for alias in self._aliases.values() if not re.fullmatch(r"[^\W_][\w.-]{0,200}", alias)):
            raise UserError(f"`{alias}` cannot name an index. Use letters, digits, `_` and `-`.")

    def marks(self) -> dict[str, str]:
        return {name: min(marks.values()) for name, alias in self._aliases.items() if (marks := self._marked(alias))}

    def replace_all(self) -> None:
        for name in (name for name, mark in self.marks().items() if not mark.startswith(MARK)):
            raise UserError(f"It has an index {self._aliases[name]} that layergate did not create. Remove it.")
        actions: list[dict[str, Any]] = []
        for table in self.tables:
            alias = self._aliases[table.name]
            current = self._marked(alias)
            # The index before the new one stays until the next release, for searches that are under way.
            for old, mark in self._marked(f"{alias}--*").items():
                if mark.startswith(MARK) and old not in current and re.fullmatch("[0-9a-f]{12}", old[len(alias) + 2 :]):
                    self._client.indices.delete(index=old)
            index = f"{alias}--{uuid4().hex[:12]}"
            self._load(table, index)
            actions += [{"remove": {"index": old, "alias": alias}} for old in current]
            actions += [{"add": {"index": index, "alias": alias}}]
        self._client.indices.update_aliases(body={"actions": actions})

    def _marked(self, name: str) -> dict[str, str]:
        """The indexes behind a name or pattern."""
        found = self._client.indices.get_mapping(index=name, params={"ignore_unavailable": "true"})
        return {index: about["mappings"].get("_meta", {}).get("layergate", "") for index, about in found.items()}

    def _load(self, table: Table, index: str) -> None:
        release, name = self._release, quote(table.name)
        for column in (column for column in table.columns if column.kind in FLOATS):
            if release.rows(f"select 1 from {name} where not isfinite({quote(column.name)}) limit 1"):
                raise UserError(f"`{column.name}` of {table.name} holds NaN or infinity, which JSON cannot.")
        fields = {
            c.name: {"type": _TYPES[c.kind]} if c.kind in _TYPES else _TEXT for c in table.columns if not c.is_nested
        }
        mappings = {"_meta": {"layergate": table.mark}, "date_detection": False, "properties": fields}
        self._client.indices.create(index=index, body={"mappings": mappings})
        members = (f"{literal(json.dumps(c.name) + ':')} || coalesce({_as_json(c)}, 'null')" for c in table.columns)
        select = f"select '{{' || concat_ws(',', {', '.join(members)}) || '}}' from {name}"
        documents = (document for rows in release.batches(select) for (document,) in rows)
        for _, refusal in helpers.streaming_bulk(
            self._client, documents, 5000, index=index, raise_on_error=False, yield_ok=False, max_retries=3
        ):
            error = refusal["index"].get("error") or {}  # whose reason goes on to quote the value
            field = re.search(r"field \[(.*?)\]", str(error.get("reason")), re.I)
            raise UserError(
                f"OpenSearch refused a row of {table.name}{f', in `{field[1]}`' if field else ''}: {error.get('type')}."
            )
        self._client.indices.refresh(index=index)
        self._check_count(table, self._client.count(index=index)["count"])


def _as_json(column: Column) -> str:
    value = quote(column.name)
    if column.kind in (Kind.DECIMAL, Kind.INTEGER):  # `to_json` would round them to a double
        return f"{value}::varchar"
    if column.kind in (Kind.TIMESTAMP, Kind.ZONED):
        local, suffix = (value, "") if column.kind is Kind.TIMESTAMP else (local_time(value, "UTC"), "Z")
        value = f"replace({local}::varchar, ' ', 'T') || '{suffix}'"
    return f"to_json({value if column.kind in _TYPES or column.is_nested else f'({value})::varchar'})::varchar"
