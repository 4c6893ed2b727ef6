"""Profiles for the site. They are kept between runs, and made only for tables that have changed."""

import json
import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from layergate import __version__
from layergate.gate.disclosure import Disclosure
from layergate.project.nodes import Node
from layergate.rules.metrics.domain import Domain, Rows
from layergate.rules.profiling.columns import ColumnProfile, profile_table
from layergate.rules.profiling.suggesting import roomy
from layergate.site.charts import scaled
from layergate.text import shown
from layergate.warehouse.base import ForRules, QueryError
from layergate.warehouse.columns import MOMENTS, NUMBERS, Column, Kind
from layergate.warehouse.sql import literal

SECONDS = 5
SAMPLE_ROWS = 100_000
BINS = 20


@dataclass(frozen=True)
class Sketch:
    """A profile, ready to show."""

    version: str
    rows: int
    profiled: int
    columns: dict[str, dict[str, Any]]


def sketches(
    cache: Path,
    wanted: Iterable[tuple[Node, str, Disclosure]],
    warehouse: Callable[[], ForRules | None],
    *,
    with_hints: bool,
) -> dict[str, Sketch]:
    """`wanted` has each node's version, most important first. `warehouse` gives None while a build needs it.

    The editor's hints have values that the site leaves out, so they are never stored.
    """
    kept: dict[str, Sketch] = {}
    with suppress(OSError, ValueError, TypeError, AttributeError):  # it is only a cache
        kept = {node_id: Sketch(**values) for node_id, values in json.loads(cache.read_text(encoding="utf-8")).items()}
    found, until = {}, time.monotonic() + SECONDS
    for node, built, disclosure in wanted:
        withheld, named = disclosure.withheld, sorted(disclosure.identifying | disclosure.checked)
        version = f"{__version__} {built} {withheld.listed} {disclosure.samples} {named}"
        if node.id in kept and kept[node.id].version == version:
            found[node.id] = kept[node.id]
        is_due = (with_hints or node.id not in found) and not withheld.everything
        if is_due and time.monotonic() < until and (opened := warehouse()):
            with suppress(QueryError), opened.scratch():  # such as a view of a database that only dbt attaches
                found[node.id] = _sketch(opened, node, version, disclosure, with_hints=with_hints)
    if with_hints:
        return found
    with suppress(OSError):
        cache.write_text(json.dumps({node_id: asdict(sketch) for node_id, sketch in found.items()}), encoding="utf-8")
    return found


def _sketch(warehouse: ForRules, node: Node, version: str, disclosure: Disclosure, *, with_hints: bool) -> Sketch:
    total, source = warehouse.value(f"select count(*) from {node.in_sql}"), node.in_sql
    if total > SAMPLE_ROWS or node.materialized == "view":
        source = warehouse.sample(source, SAMPLE_ROWS)
    rows = Rows(source, warehouse.columns(source))
    profile = profile_table(warehouse, rows, disclosure.withheld)
    columns = {
        c.name: _column(Domain(warehouse, rows), _disclosed(c, disclosure))
        | ({"hints": _hints(c, profile.rows, disclosure)} if with_hints else {})
        for c in profile.columns
    }
    return Sketch(version, total, profile.rows, columns)


def _disclosed(column: ColumnProfile, disclosure: Disclosure) -> ColumnProfile:
    values = [*column.quartiles, *(value for value, _ in column.top_values)]
    if any(disclosure.conceals(column.name, value) for value in values):
        return replace(column, quartiles=(), top_values=())
    return column if disclosure.lists(Column(column.name, column.type)) else replace(column, top_values=())


def _hints(column: ColumnProfile, rows: int, disclosure: Disclosure) -> dict[str, Any]:
    """What the editor suggests. The static site has none of it."""
    found: dict[str, Any] = {"lengths": column.lengths[::2]}
    found["mostly"] = math.floor(100 * (rows - column.nulls) / rows) / 100 if column.nulls else None
    members, kind = [value for value, _ in column.top_values], Column(column.name, column.type).kind
    if disclosure.samples == "none" or any(disclosure.conceals(column.name, v) for v in [*column.quartiles, *members]):
        return found
    if kind in (Kind.TEXT, Kind.INTEGER) and column.distinct == len(members):
        found["members"] = sorted(members)
    if kind in NUMBERS and column.quartiles and all(map(math.isfinite, column.quartiles)):
        low, lower, _, upper, high = map(float, column.quartiles)
        found |= {"bounds": roomy(low, high), "middle": roomy(lower, upper)}
    elif kind in MOMENTS and column.quartiles:
        found["bounds"] = str(column.quartiles[0])[:10], None
    return found


def _column(domain: Domain, column: ColumnProfile) -> dict[str, Any]:
    quartiles = [shown(round(v, 4) if isinstance(v, float) else v, 32) for v in column.quartiles]
    top = [(shown(value, 30), times) for value, times in column.top_values[:4]]
    drawn: dict[str, Sequence[float]] = {"bins": [], "box": []}
    value = domain.value(column.name)
    if (
        column.quartiles
        and value.kind in NUMBERS
        and 0 < (high := float(column.quartiles[-1])) - (low := float(column.quartiles[0])) < 1e300
    ):
        position = f"floor(({value}::double - {literal(low)}) / {literal(high - low)} * {BINS})::int"
        counts = dict(
            domain.warehouse.rows(
                f"select {position}, count(*) from {domain.rows.source} where {value} is not null group by 1"
            )
        )
        counts[BINS - 1] = counts.get(BINS - 1, 0) + counts.pop(BINS, 0)  # the largest value
        drawn = {
            "bins": [counts.get(n, 0) for n in range(BINS)],
            "box": [scaled(float(q), low, high) for q in column.quartiles],
        }
    return {"nulls": column.nulls, "distinct": column.distinct, "quartiles": quartiles, "top": top} | drawn
