"""Random tables, dressed up as reports. Each loads exactly, or blocks with an option that then loads it exactly."""

import csv
import io
import os
import random
import re
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal

import pytest
import xlsxwriter

from landing.helpers import as_declared, as_found, suggested
from layergate.errors import UserError

SEEDS = range(int(os.environ.get("REPORT_SEEDS", "60")))
AREAS = ["North", "South", "East", "West", "Isles"]
SHOPS = ["Ada", "Bo & Co", "Cy, Ltd", "Dee", "Eko", "Fin", "Total Wine", "TotalEnergies", "Summer House"]
NOTES = ["Source: the ledger", "(a) Provisional", "* Revised in March", "Figures may not add up, due to rounding."]
TYPES = {"area": "varchar", "name": "varchar", "day": "date", "qty": "bigint", "amount": "decimal(38, 2)"}


@dataclass
class Report:
    types: dict
    rows: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    merged: list = field(default_factory=list)
    sums: dict = field(default_factory=dict)
    """For the line of each total, the first line that it adds up."""


def random_report(rng):
    names = [*["area"] * (rng.random() < 0.6), "name", *["day"] * (rng.random() < 0.4), "qty", "amount"]
    report = Report({name: TYPES[name] for name in names})
    lines, subtotal = report.lines, rng.choice([None, "{} subtotal", "{} Total", "Subtotal", "Total for {}", ""])

    def total(label, rows, start):
        report.sums[len(lines)] = start
        lines.append([label or None, *[None] * (len(names) - 3), *(sum(row[p] for row in rows) for p in (-2, -1))])

    lines += rng.choice([[], [["Sales report"]], [["Sales report"], ["March 2024"], []]])
    lines.append(names)
    if rng.random() < 0.3:
        lines.append([*[None] * (len(names) - 2), "pieces", "EUR"])
    first = len(lines)
    for area in rng.sample(AREAS, rng.randrange(2, 5)):
        group, start = [], len(lines)
        for shop in rng.sample(SHOPS, rng.randrange(2, 5)):
            cells = {"area": area, "name": shop, "day": date(2024, 3, 1) + timedelta(rng.randrange(28))}
            cells |= {"qty": rng.randrange(100, 900), "amount": Decimal(rng.randrange(100, 10**6)).scaleb(-2)}
            group.append([cells[name] for name in names])
        lines += group
        report.rows += map(tuple, group)
        report.merged += [(start, len(lines) - 1)] * ("area" in names and rng.random() < 0.5)
        if subtotal is not None:
            total(subtotal.format(area), group, start)
        lines += [[]] * (rng.random() < 0.2)
    if label := rng.choice([None, "Total", "Grand total", "Sales Total"]):
        total(label, report.rows, first)
    if notes := rng.sample(NOTES, rng.choice([0, 0, 1, 2])):
        lines += [[]] * rng.randrange(2) + [[note] for note in notes]
    return report


def as_csv(rng, report):
    sink, width = io.StringIO(), rng.choice([0, len(report.types)])
    writer = csv.writer(sink, delimiter=rng.choice(",;\t"), quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    writer.writerows([*line, *[None] * (width - len(line))] for line in report.lines)
    return sink.getvalue()


def as_workbook(rng, report):
    sink, has_formulas, left = io.BytesIO(), rng.random() < 0.5, rng.choice([0, 0, 1])
    with xlsxwriter.Workbook(sink, {"in_memory": True, "default_date_format": "dd/mm/yyyy"}) as book:
        sheet = book.add_worksheet()
        for first, last in report.merged:
            sheet.merge_range(first, left, last, left, report.lines[first][0])
        for line, cells in enumerate(report.lines):
            for place, cell in enumerate(cells):
                column = chr(ord("A") + place + left)
                if has_formulas and line in report.sums and place >= len(cells) - 2:
                    formula = f"=SUBTOTAL(9,{column}{report.sums[line] + 1}:{column}{line})"
                    sheet.write_formula(line, place + left, formula, None, cell)
                elif place or not any(first <= line <= last for first, last in report.merged):
                    sheet.write(line, place + left, cell)
    return sink.getvalue()


def by_a_build(folder, content, name, report, options):
    found = as_declared(folder, content, report.types, name, **options)
    return suggested(found) if isinstance(found, str) else found


def by_new(folder, content, name, report, options):
    try:
        inferred, rows = as_found(folder, content, name, **options)
    except UserError as error:
        asked = re.search(r"pass --range (\S+)\.\)", str(error))
        return {"range": asked[1]} if asked else suggested(str(error))
    assert [field.name for field in inferred.fields] == list(report.types)
    return rows


@pytest.mark.parametrize("load", [by_a_build, by_new])
@pytest.mark.parametrize(("name", "write"), [("f.csv", as_csv), ("f.xlsx", as_workbook)])
def test_a_report_loads_exactly_once_the_options_that_its_blocks_name_are_set(tmp_path, name, write, load):
    for seed in SEEDS if load is by_a_build else SEEDS[::4]:
        rng, options = random.Random(seed), {}
        report = random_report(rng)
        content = write(rng, report)
        while isinstance(found := load(tmp_path, content, name, report, options), dict):
            assert not found.items() <= options.items(), (seed, options)
            options |= found
        assert found == report.rows, (seed, options)
