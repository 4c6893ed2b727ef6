import json
import re
from dataclasses import replace
from datetime import date

from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Coverage, Entry, ModelResult, RuleResult
from layergate.project.config import Config
from support import not_null, run


def test_status_and_the_site_before_and_after_a_block(project):
    project.model("ods_orders", "select null::int as id", not_null("id"))
    project.model("dwd_orders", "from {{ ref('ods_orders') }}")
    assert "Nothing has been built" in project.layergate("status").stdout
    assert json.loads(project.layergate("status", "--json").stdout)["models"] == []
    assert project.layergate("docs").returncode == 0
    assert "Nothing has been built yet" in project.read("target/site/index.html")

    project.build(passes=False)
    listing = run("layergate", "status", "--project-dir", project.root, cwd=project.root.parent)
    assert listing.returncode == 1
    assert re.search(r"ods_orders +Ax +blocked +0/1 +id must not be null", listing.stdout)
    assert "BLOCKED  ods_orders" in project.layergate("status", "ods_orders").stdout
    mistyped = project.layergate("status", "ods_order")
    assert (mistyped.returncode, "Did you mean `ods_orders`?" in mistyped.stderr) == (2, True)
    assert "has no target `prd`" in project.layergate("status", "--target", "prd").stderr

    project.layergate("docs")
    site = project.root / "target" / "site"
    assert "id must not be null" in (site / "models" / "ods_orders.html").read_text()
    links = [
        (page, link)
        for page in site.rglob("*.html")
        for link in re.findall(r'href="(?!data:)([^"#?]+)', page.read_text())
    ]
    assert len(links) > 5
    assert [link for page, link in links if not (page.parent / link).is_file()] == []

    (project.root / "models/dwd/dwd_orders.sql").unlink()
    project.build(passes=False)
    assert list(project.status()) == ["ods_orders"]


def test_frozen_days_and_since_are_shown_and_do_not_fail(project):
    project.model("ods_orders", "select 1 as id")
    project.build()
    days = {"archived": [1], "expired": [2], "adopted": [3], "restate": [4, 5]}
    frozen = {reason: {date(2024, 3, day) for day in listed} for reason, listed in days.items()}
    with Ledger(project.root, Config(), "dev") as ledger:
        coverage = Coverage(frozen=frozen, spared={"positive": date(2024, 3, 9)})
        ledger.coverage.replace({"model.shop.ods_orders": coverage}, {})

    listing = project.layergate("status", env={"COLUMNS": "250"})
    assert listing.returncode == 0
    assert re.search(r"published .*2 days frozen \(restate\).*1 rule not applied to older days", listing.stdout)
    result = project.results()["ods_orders"]
    assert (result["frozen"]["restate"], result["spared"]) == (
        [["2024-03-04", "2024-03-05"]],
        {"positive": "2024-03-09"},
    )
    project.layergate("docs")
    for shown in (project.layergate("status", "ods_orders").stdout, project.read("target/site/models/ods_orders.html")):
        assert re.findall(r"layergate build --from (\S+) -s ods_orders", shown) == ["2024-03-04", "2024-03-03"]
        assert "2024-03-02: the input has expired" in shown
        assert re.search("2024-03-01: .* the files are gone", shown)
        assert "positive does not judge the days before 2024-03-09" in shown


def test_among_250_models_the_problem_comes_first(project):
    entries = [Entry(f"model.shop.m{n}", f"m{n}", "dwd", "Ax") for n in range(250)]
    failed = RuleResult("positive", "expect_it", "critical", False, "amount must be positive", "")
    others = {
        "m100": ("skipped", []),
        "m150": ("published", [replace(failed, severity="warning")]),
        "m212": ("blocked", [failed]),
    }
    with Ledger(project.root, Config(), "dev") as ledger:
        run_id = ledger.start_run("1", "build", date(2024, 3, 1), entries)
        for entry in entries:
            ledger.record(run_id, ModelResult(entry.node_id, *others.get(entry.name, ("published", []))))
        ledger.finish_run(run_id, "failed")

    lines = project.layergate("status").stdout.splitlines()
    assert [line.split()[0] for line in lines[2:7]] == ["m212", "m100", "m150", "m0", "m1"]
    assert "For the details: layergate status m212" in lines[-3:]
