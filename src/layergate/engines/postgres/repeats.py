"""Finds the keys that may repeat by sorting their hashes here. The server's own sort is slow, and uses one core."""

from collections.abc import Callable, Sequence

from layergate.engines.postgres.connection import Connection
from layergate.warehouse.base import QueryError
from layergate.warehouse.sql import literal

MANY_ROWS = 50_000
HASHES_AT_ONCE = 8_000_000
"""Bounds the memory, at about 32 bytes a hash while they travel."""
MOST_REPEATS = 50_000


def maybe_repeated(
    server: Connection, native: Callable[[str], str], source: str, where: str, keys: Sequence[str]
) -> str:
    rows = f"from {source} where {where}"
    [([plan],)] = server.execute(f"explain (format json) {native(f'select 1 from {source}')}")
    if (estimate := plan["Plan"]["Plan Rows"]) < MANY_ROWS:
        return "true"
    import numpy as np

    hashed, passes = f"hash_record_extended(row({', '.join(keys)}), 0::bigint)", estimate // HASHES_AT_ONCE + 1
    repeated: set[int] = set()
    for part in range(passes):
        hashes = native(f"select {hashed} as h {rows}")
        share = f"abs(h % {passes}) = {part}" if passes > 1 else "true"
        try:
            [(packed,)] = server.execute(f"select string_agg(int8send(h), '') from ({hashes}) as keys where {share}")
        except QueryError:  # a type that has no hash
            return "true"
        found = np.sort(np.frombuffer(packed or b"", ">i8").astype(np.int64))
        repeated.update(np.unique(found[1:][found[1:] == found[:-1]])[: MOST_REPEATS + 1].tolist())
        if len(repeated) > MOST_REPEATS:
            return "true"
    listed = literal("{" + ",".join(map(str, sorted(repeated))) + "}")
    return f"{hashed} = any({listed}::bigint[])" if repeated else "false"
