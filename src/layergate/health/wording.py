"""The sentences on holes, late feeds, frozen days and waivers, which the build, the commands and the site share."""

from collections.abc import Iterator, Set
from datetime import date

from layergate.ledger.records import Coverage, Decision, Feed, FrozenReason, Waiver
from layergate.partitions.decisions import reopening
from layergate.project.config import Config
from layergate.text import count, day_list, shown

_WHY_FROZEN: dict[FrozenReason, str] = {
    "restate": "built from older SQL or inputs, and left as loaded because of `meta.restate`",
    "adopted": "loaded by layergate 0.2.0, and not known to match today's SQL and inputs",
    "expired": "the input has expired, so no build can redo them",
    "archived": "the SQL or the source's declaration has changed, and the files are gone. Put them back to redo them",
}
_REDONE_BY_BACKFILL = ("restate", "adopted")


def hole(model: str, days: Set[date], because: str = "") -> str:
    """Where a failure is the cause, another build alone does not fill it."""
    missing = f"{model} has not loaded its input for {day_list(days)}"
    return f"{missing}, because {because}." if because else f"{missing}. Run `dbt build`."


def late_feed(feed: Feed) -> str:
    return (
        f"{feed.source} usually delivers {feed.rhythm}, but no file has come for {day_list(feed.late)}. "
        "If the feed has ended, give its last day as `ended` in the source's `files`."
    )


def revoked(model: str, waiver: Waiver) -> str:
    return (
        f"{model} has published {waiver.day} under a waiver of {waiver.rule_id} that is now revoked, and those rows "
        "are still there. Repair them and run `dbt build`, or waive the rule again."
    )


def withheld(model: str, days: Set[date]) -> str:
    return (
        f"{model} has changes for {day_list(days)}, which are closed and stay as they were. For the amounts, run "
        f"`layergate diff -s {model}`. To apply them: {reopening(model, min(days))}"
    )


def decided(decision: Decision, config: Config) -> str:
    what = {
        "close": f"Closed through {decision.day}",
        "reopen": f"Reopened from {decision.day}",
        "erase": f"Erased {count(decision.values, 'value')} of {decision.column}",
    }[decision.action]
    return f"{what}, by {decision.by} at {config.local(decision.at)}: {shown(decision.reason, 500)}"


def left_alone(model: str, coverage: Coverage) -> Iterator[str]:
    """Yields sentences on the days that builds do not redo, and on the days that a rule does not judge."""
    for reason, why in _WHY_FROZEN.items():
        if days := coverage.frozen.get(reason):
            redo = f" To redo them, run `layergate build --from {min(days)} -s {model}`."
            yield f"Frozen days, {day_list(days)}: {why}.{redo if reason in _REDONE_BY_BACKFILL else ''}"
    if days := coverage.frozen.get("closed"):
        yield withheld(model, days)
    for rule_id, since in coverage.spared.items():
        yield f"The rule {rule_id} does not judge the days before {since}. To have it do so, remove its `meta.since`."
