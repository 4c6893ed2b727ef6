"""Canal's flat JSON messages. They carry no log position, so only their times order those of two Kafka partitions."""

import re
from functools import cache
from typing import Any

from layergate.landing.messages import Message, Position, decimal_type, sortable

_TYPES = {
    r"bigint.*unsigned.*|serial|bit.*": "hugeint",
    r"(tiny|small|medium|big)?int.*|year.*|bool.*": "bigint",
    r"(float|double|real).*": "double",
    r"date": "date",
    r"(datetime|timestamp).*": "timestamp",
    r"time(\(\d\))?": "time",
}


def parse_canal(found: dict[str, Any], partition: str | None) -> Message | None:
    kind = found["type"].upper()
    table = f"{found.get('database') or ''}.{found.get('table') or ''}"
    clock = (found.get("es"), found.get("ts"), found.get("id"))
    truncates = kind in ("TRUNCATE", "ERASE")  # ERASE is DROP TABLE
    # Canal sends DDL to partition 0, so a truncate may have come another way even where the line does not say so.
    lane = str(int(partition)) if partition is not None else "ddl" if truncates else "rows"
    position = Position(sortable(found.get("ts"), found.get("id"), found.get("es")), lane=lane)
    if truncates:
        return Message(table, truncates=True, position=position, clock=clock)
    if kind == "ALTER" and re.search(r"\b(truncate|drop|exchange)\s+partition\b", found.get("sql") or "", re.I):
        return Message(table, refusal="This removes a partition's rows without naming them. Log their deletes instead.")
    if kind not in ("INSERT", "UPDATE", "DELETE"):
        if found.get("data"):
            raise ValueError(kind)
        return None
    rows = found["data"]
    if kind == "DELETE":
        changes = [(row, None) for row in rows]
    else:  # `old` holds only the columns that changed
        olds = found.get("old") or [None] * len(rows)
        changes = [(old and row | old, row) for row, old in zip(rows, olds, strict=True)]
    types = {name: _warehouse_type(kind) for name, kind in (found.get("mysqlType") or {}).items()}
    key = found.get("pkNames") or ()
    return Message(table, changes, inserts=kind == "INSERT", position=position, clock=clock, types=types, key=key)


@cache
def _warehouse_type(mysql_type: str) -> str:
    name = mysql_type.lower().strip()
    if size := re.match(r"(?:decimal|numeric|dec|fixed)\b(?:\s*\(\s*(\d+)\s*(?:,\s*(\d+))?)?", name):
        return decimal_type(int(size[1] or 10), int(size[2] or 0))
    return next((ours for pattern, ours in _TYPES.items() if re.fullmatch(pattern, name)), "varchar")
