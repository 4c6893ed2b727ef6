"""How fresh each table is, going by how often its feeds deliver."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from layergate.project.nodes import Node, Product
from layergate.site.overview import Site
from layergate.site.record import last_published

TONES = ("bad", "warn", "good", "none")
"""Worst first."""
_A_NIGHT, _THREE = timedelta(hours=26), timedelta(hours=72)


@dataclass(frozen=True)
class Freshness:
    tone: str
    updated: datetime | None


def freshness(site: Site, thing: Node | Product) -> Freshness:
    """A product is as fresh as the least fresh of its tables, and a source of files as its buffer."""
    if isinstance(thing, Product) or thing.files:
        parts = site.project.inputs(thing) if isinstance(thing, Product) else site.buffers(thing)
        return min((freshness(site, node) for node in parts), key=_staleness, default=Freshness("none", None))
    record, buffers = site.record, [buffer for feed in site.feeds[thing.id] for buffer in site.buffers(feed)]
    if thing.kind == "source":  # a table that others write is known only to have been read
        read = (record.updated_at.get(node.id) for node in site.project.children(thing))
        updated = record.updated_at.get(thing.id) or max(filter(None, read), default=None)
    else:
        updated = record.updated_at.get(thing.id)
    if not updated:
        return Freshness("none", None)
    span = last_published(record.spans.get(thing.id, ()))
    built, feeds = max(updated, (span and span.finished_at) or updated), [record.feeds.get(each.id) for each in buffers]
    has_ended = [bool(feed.files and feed.files.ended) for feed in site.feeds[thing.id] for _ in site.buffers(feed)]
    if late := max((len(feed.late) for feed in feeds if feed), default=0):
        return Freshness("warn" if late == 1 else "bad", updated)
    if feeds and all(ended or (feed and feed.rhythm) for feed, ended in zip(feeds, has_ended, strict=True)):
        loaded = max(record.updated_at.get(each.id, built) for each in buffers)
        is_waiting = any(each.id in site.holes.missing for each in buffers)
        if built >= loaded and not is_waiting:
            return Freshness("good", updated)
        return Freshness("warn" if site.written_at - loaded <= _THREE else "bad", updated)
    age = site.written_at - updated
    return Freshness("good" if age <= _A_NIGHT else "warn" if age <= _THREE else "bad", updated)


def _staleness(found: Freshness) -> tuple[int, float]:
    return TONES.index(found.tone), found.updated.timestamp() if found.updated else 0
