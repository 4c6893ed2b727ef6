"""Writes the README's screenshots, from the example's last four nights, of which the last is blocked.

With a folder as its argument it also writes every kind of page there: healthy and blocked, light and dark, wide and
narrow. It needs Chromium.
"""

import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
sys.path.insert(0, str(REPOSITORY / "tests"))

from browser import chromium  # noqa: E402
from support import Project, run  # noqa: E402

PAGES = {
    "overview": "index.html",
    "lineage": "lineage.html#focus=dwd_flights_departures&column=is_late",
    "graph": "lineage.html#compare=ods_flights_departures&compare=dwd_flights_departures",
    "model": "models/ods_flights_departures.html",
    "skipped": "models/dwd_flights_departures.html",
    "source": "models/flights.departures.html",
    "models": "models.html",
    "product": "products/morning_report.html",
    "runs": "runs.html",
    "run": "runs/3.html",
    "incidents": "incidents.html",
    "incident": "incidents/3.html",
}


def shoot(browser, project, page_name, file, theme, width, *, whole=True):
    page = browser.new_page(viewport={"width": width, "height": 720}, color_scheme=theme)
    page.goto(f"{(project.root / 'target' / 'site').as_uri()}/{PAGES[page_name]}")
    page.screenshot(path=file, full_page=whole)
    page.close()


def night(project, held, day):
    """Lands one day's files, builds early the next morning, and writes the site after the deadline."""
    for file in [file for file in held if f"2013-02-{day}" in file.name]:
        file.write_bytes(held[file])
    project.dbt("build", env={"TEST_CLOCK": f"2013-02-{day + 1}T0{2 + day % 3}:00-05:00"})
    for command in ("monitor", "docs"):
        project.layergate(command, env={"TEST_CLOCK": f"2013-02-{day + 1}T09:20-05:00"})


def main(folder):
    project, gallery = Project(folder), Path(sys.argv[1]) if sys.argv[1:] else None
    run("layergate", "init", "--example", cwd=folder)
    held = {file: file.read_bytes() for file in folder.glob("data/**/*2013-02-1[234]*") if file.is_file()}
    for file in held:
        file.unlink()
    spoiled = folder / "data" / "flights" / "2013-02-14.csv"
    held[spoiled] += b"".join(held[spoiled].splitlines(keepends=True)[1:40])
    with chromium() as browser:
        for state, days in {"healthy": (11, 12, 13), "blocked": (14,)}.items():
            for day in days:
                night(project, held, day)
            for name in PAGES if gallery else ():
                for theme, width in (("light", 1280), ("dark", 1280), ("light", 390), ("dark", 390)):
                    shoot(browser, project, name, gallery / f"{state}-{name}-{theme}-{width}.png", theme, width)
        for name, theme in (("overview", "light"), ("lineage", "dark")):
            shoot(browser, project, name, REPOSITORY / "docs" / "images" / f"{name}.png", theme, 1280, whole=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
