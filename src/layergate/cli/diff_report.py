"""A diff in words, for a terminal or a pull request."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

from layergate.cli.markdown import code
from layergate.gate.message import trial
from layergate.project.nodes import Product
from layergate.text import count, day_list, shown

if TYPE_CHECKING:
    from layergate.commands.diff import ModelDiff
    from layergate.review.diff import Diff, Total

MODELS_IN_MARKDOWN, TOTALS_IN_MARKDOWN = 40, 8
"""A comment on GitHub holds 65,536 characters."""


def as_text(found: Sequence[ModelDiff], products: Sequence[Product]) -> Iterator[str]:
    listed = [each for each in found if len(found) == 1 or _is_news(each) or each.notes]
    for each in listed:
        yield trial(each.node.name, each.result) if each.result else f"{each.node.name} is not built"
        yield from [shown(each.error, 600)] if each.error else ()
        yield from diff_lines(each.diff) if each.diff else ()
        if each.closed:
            yield f"Closed, and would change if reopened: {day_list(each.closed_days)}"
            yield from (f"  {line}" for line in _rows(each.closed))
        yield from [*each.notes, *[""] * (len(found) > 1)]
    if len(found) != 1:
        yield _summary(found)
    for product in products:
        yield f"Reaches {product.name} ({product.level}{f', owner {product.owner}' if product.owner else ''})"


def diff_lines(found: Diff) -> Iterator[str]:
    if found.published_rows is None:
        yield f"Nothing is published yet. The working copy has {count(found.new_rows, 'row')}."
        return
    yield f"Schema: {shown('; '.join(found.schema), 2000) if found.schema else 'unchanged'}"
    yield from _rows(found)


def _rows(found: Diff) -> Iterator[str]:
    how = (
        f", {found.changed:,} changed, by {', '.join(found.key)}"
        if found.key
        else ", compared whole, for lack of a unique key"
    )
    changes = f"{found.added:,} added, {found.removed:,} removed{how}"
    yield f"Rows: {found.published_rows:,} before, {found.new_rows:,} after; {changes}"
    for column in found.columns:
        yield f"  {shown(column.name)}: differs in {count(column.rows, 'row')}"
        yield from (f"    {shown(key)}: {shown(old)} -> {shown(new)}" for key, old, new in column.examples)
    for total in found.totals:
        yield "Total of {}: {} -> {} ({})".format(shown(total.name), *_amounts(total))


def as_markdown(found: Sequence[ModelDiff], products: Sequence[Product]) -> Iterator[str]:
    """It quotes no row, since more people read a pull request than may read the data."""
    news = sorted(filter(_is_news, found), key=lambda each: each.passes)
    listed = news[:MODELS_IN_MARKDOWN]
    yield from ["## What this changes", "", _summary(found)]
    failures = [f"{code(each.node.name)} does not build: {code(str(each.error), 400)}" for each in listed if each.error]
    failures += [
        f"{code(each.node.name)}: {code(rule.sentence)}{_how_many(rule.unexpected_count)}"
        for each in listed
        for rule in (each.result.rules if each.result else ())
        if rule.blocks
    ]
    yield from _section("Would block", [f"- {line}" for line in failures])
    yield from _tables("Rows", [(each.node.name, each.diff) for each in listed if each.diff and each.differs])
    schemas = [(each.node.name, each.diff.schema) for each in listed if each.diff and each.diff.schema]
    yield from _section("Columns", [f"- {code(name)}: {code('; '.join(changes), 400)}" for name, changes in schemas])
    if closed := [each for each in listed if each.closed]:
        days = [f"- {code(each.node.name)}: {day_list(each.closed_days)}" for each in closed]
        yield from _section("Closed days", ["These stay as they are until they are reopened.", "", *days])
        yield from _tables("", [(each.node.name, each.closed) for each in closed if each.closed])
    reached = [f"| {code(p.name)} | {p.level} | {code(p.owner)} |" for p in products]
    yield from _section("Products reached", reached and ["| Product | Level | Owner |", "|---|---|---|", *reached])
    notes = [f"- {code(each.node.name)}: {note}" for each in found for note in each.notes][:MODELS_IN_MARKDOWN]
    yield from _section("Notes", notes + [f"- And {count(len(news) - len(listed), 'more model')}."] * (news != listed))


def _tables(heading: str, diffs: Sequence[tuple[str, Diff]]) -> Iterator[str]:
    rows = [
        f"| {code(name)} | {'new' if d.published_rows is None else f'{d.published_rows:,}'} | {d.new_rows:,} "
        f"| {d.added:,} | {d.removed:,} | {f'{d.changed:,}' if d.key else 'no key'} |"
        for name, d in diffs
    ]
    head = ["| Model | Rows before | After | Added | Removed | Changed |", "|---|--:|--:|--:|--:|--:|"]
    yield from _section(heading, rows and [*head, *rows])
    totals = [
        f"| {' | '.join([code(name), code(total.name), *_amounts(total)])} |"
        for name, d in diffs
        for total in d.totals[:TOTALS_IN_MARKDOWN]
    ]
    yield from _section(
        "", totals and ["| Model | Total of | Before | After | Change |", "|---|---|--:|--:|--:|", *totals]
    )


def _section(heading: str, lines: Sequence[str]) -> list[str]:
    return [*(["", f"### {heading}"] if heading else []), "", *lines] if lines else []


def _is_news(found: ModelDiff) -> bool:
    return found.differs or found.closed is not None or not found.passes


def _summary(found: Sequence[ModelDiff]) -> str:
    if not found:
        return "No model is selected."
    built, failing = [each for each in found if each.diff], [each.node.name for each in found if not each.passes]
    said = f"{count(len(built), 'model')} built from scratch: {sum(each.differs for each in built):,} would change"
    return f"{said}, and {len(failing):,} would fail or be blocked." if failing else f"{said}."


def _how_many(rows: int | None) -> str:
    return f", in {count(rows, 'row')}" if rows else ""


def _amounts(total: Total) -> list[str]:
    before, after = (Decimal(f"{n:.12g}") if isinstance(n, float) else Decimal(n) for n in (total.published, total.new))
    change = f"{after - before:+,f}" if before.is_finite() and after.is_finite() else "?"
    return [f"{before:,f}", f"{after:,f}", change]
