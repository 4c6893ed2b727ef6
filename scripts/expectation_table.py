"""Writes docs/expectation-table.md from the catalogue. A test fails while the page is out of date."""

from pathlib import Path

from great_expectations.expectations.registry import get_expectation_impl

import layergate.expectations  # noqa: F401 - registers them with GX
from layergate.rules.catalogue import CATALOGUE

PAGE = Path(__file__).parents[1] / "docs" / "expectation-table.md"
INTRODUCTION = """\
# Every expectation

<!-- Written by scripts/expectation_table.py. -->

A rule that runs in SQL falls back to GX's pandas engine where SQL would give another answer: a regex with a lookaround,
a backreference, `\\b` or a flag other than `(?s)`; a regex or length on floats, decimals or timestamps; a comparison
across families of types; a row condition that is more than comparisons joined by `and` and `or`.

| Expectation | From | Runs in | Dimension | Can quarantine |
|---|---|---|---|---|
"""


def page() -> str:
    lines = []
    for name, entry in sorted(CATALOGUE.items()):
        origin = (
            "[layergate](expectations.md)" if get_expectation_impl(name).__module__.startswith("layergate") else "GX"
        )
        cells = [
            f"`{name}`",
            origin,
            "pandas" if entry.on_pandas else "the monitor" if entry.judges == "health" else "SQL",
            entry.dimension,
        ]
        lines.append(f"| {' | '.join(cells)} | {'yes' if entry.judges in ('rows', 'unique') else 'no'} |\n")
    return INTRODUCTION + "".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
