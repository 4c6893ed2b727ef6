"""What the readers do to whole columns, so that Python never has to visit each row."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Item = TypeVar("Item")
Result = TypeVar("Result")
Mask = np.ndarray[Any, np.dtype[np.bool_]]
Numbers = np.ndarray[Any, np.dtype[np.int64]]
THREADS = min(os.cpu_count() or 1, 8)
BYTES_AT_ONCE = 24 << 20


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, a few items ahead. Arrow and DuckDB let other threads run."""
    with ThreadPoolExecutor(THREADS) as pool:
        ahead: deque[Future[Result]] = deque()
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > THREADS:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def joined(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Joins batches of the same columns, as planning a query costs more than running it on a small one."""
    waiting: list[pa.RecordBatch] = []
    size = 0
    for batch in filter(len, batches):
        if waiting and (waiting[0].schema != batch.schema or size > BYTES_AT_ONCE):
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
        waiting.append(batch)
        size += batch.nbytes
    if waiting:
        yield pa.Table.from_batches(waiting)


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """It is no warehouse, so a statement that fails here ends no model's transaction."""
    return duckdb.connect(config={"threads": 1})


def query(sql: str, /, **columns: Any) -> pa.RecordBatch:
    """Runs a query whose table `t` has these columns."""
    with _database().cursor() as cursor:
        found: pa.Table = cursor.register("t", pa.table(columns)).sql(sql).to_arrow_table()
    return pa.record_batch([column.combine_chunks() for column in found.columns], found.column_names)


def evaluated(expression: str, x: pa.Array) -> pa.Array:
    return query(f"select {expression} from t", x=x)[0]


def mask(condition: pa.Array) -> Mask:
    return np.asarray(condition.fill_null(False))


def matches(values: pa.Array, pattern: str) -> Mask:
    return mask(pc.match_substring_regex(values, pattern))


def changed(values: pa.Array, where: Mask, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    return pc.replace_with_mask(values, where, change(values.filter(where))) if where.any() else values


def each_distinct(change: Callable[[str], str | None], values: pa.Array) -> pa.Array:
    """For what has few values, or is rare."""
    encoded = values.dictionary_encode()
    return pa.array(map(change, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)


def picked(values: pa.Array, places: Numbers) -> pa.Array:
    """A place of -1 gives NULL."""
    return values.take(pa.array(places, mask=places < 0))


def concat(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def listed(values: pa.Array, owners: Numbers, size: int, separator: str) -> pa.Array:
    """Joins the values of each owner. The owners are in order, and below `size`."""
    starts = np.append(0, np.bincount(owners, minlength=size).cumsum())
    return pc.binary_join(pa.ListArray.from_arrays(starts, values), separator)
