"""The site of 1,000 models with 90 nights in the ledger. It needs Chromium."""

import sys
from dataclasses import replace
from datetime import timedelta
from statistics import median
from time import perf_counter

import time_machine
from builds import REPOSITORY, run
from review import generated

from layergate.ledger.ledger import Ledger
from layergate.ledger.records import HistoryPoint, now
from layergate.project.config import Config

sys.path.insert(0, str(REPOSITORY / "tests"))
from browser import chromium

NIGHTS = 90
REPEATS = 3
SUITE = """\
expectations:
  - {type: expect_column_values_to_not_be_null, kwargs: {column: id}}
  - {type: expect_table_row_count_to_be_between, kwargs: {min_value: 1}}
  - {type: expect_metric_to_be_typical, severity: warning}
"""


def with_history():
    """One real build, recorded again for each later night."""
    folder = generated(1000)
    (folder / "expectations" / "dwd" / "_layer.yml").write_text(SUITE)
    run(folder, "dbt", "build")
    with Ledger(folder, Config(), "dev") as ledger:
        entries, results, today = ledger.entries(), ledger.latest(), now()
        series = {node_id: {point.series for point in ledger.history.points(node_id)} for node_id in results}
        for ago in range(NIGHTS, 0, -1):
            shift = timedelta(ago)
            with time_machine.travel(today - shift):
                day = (today - shift).date()
                run_id = ledger.start_run("benchmark", "build", day, entries)
                for node_id, result in results.items():
                    history = [HistoryPoint(name, day, 100 + ago % 7, "normal", 90, 120) for name in series[node_id]]
                    times = {"started_at": result.started_at - shift, "finished_at": result.finished_at - shift}
                    ledger.record(run_id, replace(result, history=history, **times))
                ledger.finish_run(run_id, "passed")
    return folder


def until_usable(browser, address):
    """Seconds until the lineage is drawn and has answered a search, and the height of its text in pixels."""
    page, started = browser.new_page(), perf_counter()
    page.goto(address)
    page.get_by_role("searchbox").fill("m555.share")
    page.locator("#matches button").wait_for()
    return perf_counter() - started, page.evaluate("12.5 * camera.position[2]")


def main():
    folder = with_history()
    print(f"layergate docs: {median(run(folder, 'layergate', 'docs') for _ in range(REPEATS)):.1f} s")
    address = (folder / "target" / "site" / "lineage.html").as_uri()
    with chromium() as browser:
        for view in ("", "#focus=dwd_shop_m555", "#focus=ods_shop_orders"):
            seconds, pixels = sorted(until_usable(browser, address + view) for _ in range(REPEATS))[REPEATS // 2]
            print(f"lineage.html{view}: usable in {seconds:.2f} s, with names {pixels:.1f} px high")


if __name__ == "__main__":
    main()
