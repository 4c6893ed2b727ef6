"""What the pages say on good and bad mornings. These tests read the HTML, and need no browser."""

import json
import re
import shutil
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup
from pages import Site, at, text

from support import Project, between, given, not_null, rule, unique

ODS, DWD = "models/ods_shop_orders", "models/dwd_shop_orders"
NO_BASELINE = "the row count must not drop by over 50% from 30 days before"


def land(project, day, *more):
    rows = [f"{day * 100 + n},1,{n},ada{n}@example.com" for n in range(1, 7)]
    project.land(f"orders/2024-03-{day:02}.csv", "\n".join(["id,qty,amount,email", *rows, *more, ""]))


@pytest.fixture(scope="module")
def mornings(tmp_path_factory):
    """All is well on the 9th. The 10th is blocked, late and repaired, and the 11th is blocked and late."""
    project, sites = Project.create(tmp_path_factory.mktemp("mornings") / "shop"), {}
    for day in range(1, 9):
        land(project, day)
    project.new("orders")
    (project.root / "models/ods/shop/ods_shop_orders.yml").unlink()
    email = {"name": "email", "config": {"meta": {"pii": True}}}
    ods = {"name": "ods_shop_orders", "config": {"meta": {"owner": "shop-data"}}, "columns": [email]}
    project.write("models/schema.yml", {"models": [ods]})
    project.suite(
        "ods_shop_orders",
        unique("id"),
        between("qty", 0, mostly=0.5, meta={"quarantine": True}),
        rule("metric_change_to_be_within", days_ago=30, max_drop=0.5),
        rule("metric_change_to_be_within", max_drop=0.5, meta={"id": "daily"}),
    )
    project.model(
        "dwd_shop_orders",
        "select id, amount, email, dt from {{ layergate_days(ref('ods_shop_orders')) }}",
        between("amount", 0),
        between("id", 0, 950, severity="warning"),
        rule("column_value_lengths_to_be_between", column="email", min_value=3),
        rule("column_values_to_not_be_in_set", column="email", value_set=["boss@example.com"]),
        rule("column_pair_values_a_to_be_greater_than_b", column_A="id", column_B="amount"),
    )
    project.model(
        "app_sales", "select dt, sum(amount) as revenue from {{ ref('dwd_shop_orders') }} group by dt", not_null("dt")
    )
    project.products(sales=("app_sales", {"asset_level": "A1", "deadline": "09:00", "release_to": ["file"]}))
    project.build(env=at(9, "03:00"))
    sites["good"] = Site(project, "good", at(9, "09:30"))
    sites["before the build"] = Site(project, "early", at(10, "08:00"))
    sites["with no build"] = Site(project, "late", at(10, "09:30"))

    negative = [f"{910 + n},-1,1,x@example.com" for n in range(3)]
    land(project, 9, *negative, "901,1,1,x@example.com")
    project.build(passes=False, env=at(10, "03:00"))
    project.layergate("monitor", env=at(10, "09:10"))
    land(project, 9, *negative, "999,1,1,x@example.com")
    project.build(env=at(10, "10:15"))

    land(project, 10, "1001,1,1,x@example.com", "1002,1,1,x@example.com")
    project.build(passes=False, env=at(11, "03:00"))
    project.layergate("incidents", "4", "--ack", env=at(11, "08:00"))
    sites["bad"] = Site(project, "bad", at(11, "09:30"))
    return sites


@pytest.fixture
def good(mornings):
    return mornings["good"]


@pytest.fixture
def bad(mornings):
    return mornings["bad"]


def test_a_good_morning_says_that_nothing_needs_doing(good):
    assert good.texts("index", ".task") == []
    assert good.texts("index", "#tasks + p strong") == ["Nothing needs doing."]
    assert good.texts("index", ".verdict, .verdict + p strong, .foot .badge") == [
        "Can be trusted",
        "Its data runs to 2024-03-08, which is yesterday.",
        "on time",
    ]


def test_a_bad_morning_opens_with_what_needs_doing(bad):
    assert bad.texts("index", ".task h3") == [
        "blocked ods_shop_orders is blocked A1",
        "warning dwd_shop_orders has a warning A1",
        "to review ods_shop_orders was blocked A1",
        "to review sales missed its deadline A1",
    ]
    first = "#tasks + .task"
    assert bad.texts("index", f"{first} .cause")[0] == "id must be unique: 4 of 8 rows (50%) on 2024-03-10"
    assert bad.facts("index", first) == {
        "Products": "sales late",
        "Owner": "shop-data",
        "Age": "6h 30m",
        "Acknowledged by": "ada",
        "Incident": "#4 block fault",
    }
    assert bad.texts("index", f"{first} code") == ["dbt build -s +ods_shop_orders+"]
    assert bad.texts("index", "details code")[0] == "layergate incidents 1 --cause WHY --prevention HOW"
    assert bad.texts("index", ".verdict, .verdict + p") == [
        "Checked, but out of date",
        "Its data runs to 2024-03-09, which is 1 day behind. Newer data is held up at ods_shop_orders.",
    ]


def test_before_the_nights_build_a_product_is_not_built_yet(mornings):
    assert mornings["before the build"].texts("index", ".foot .badge") == ["not built yet"]


def test_a_deadline_that_passes_with_no_build_is_a_task_before_the_monitor_has_run(mornings):
    assert mornings["with no build"].texts(
        "index", ".task :is(h3, code), .task .cause:nth-of-type(-n+2), .verdict"
    ) == [
        "late sales is late A1",
        "It was due at 2024-03-10 09:00 UTC, and is still not ready.",
        "No build ran that night. The last one before it started at 2024-03-09 03:00 UTC.",
        "dbt build",
        "Checked, but out of date",
    ]


def test_an_incident_shows_what_was_found_then_and_how_it_ended(bad):
    found = bad.rule("incidents/1", "id must be unique: 2 of 7 rows (28.6%) on 2024-03-09")
    assert [text(row.td) for row in found.select("tbody tr")] == ["901", "901"]
    assert bad.facts("incidents/1", ".events") == {
        "2024-03-10 03:00 UTC": "Opened in run 2",
        "2024-03-10 09:00 UTC": "sales missed its deadline (#2)",
        "2024-03-10 10:15 UTC": "Repaired in run 3",
    }
    assert bad.texts("incidents/1", ".lede") == ["It was repaired at 2024-03-10 10:15 UTC, after 7h 15m."]
    cause, outcome, slowest = bad.texts("incidents/2", "#found p")
    assert cause == "It was held up because ods_shop_orders was blocked (#1)."
    assert outcome == "It was due at 2024-03-10 09:00 UTC, and was ready 1h 15m later."
    assert re.fullmatch(r"Its slowest model was \w+, which took \S+\.", slowest)


def test_a_stale_product_says_who_has_acknowledged_it(mornings, bad):
    assert bad.texts("index", ".acknowledgement") == ["Acknowledged by ada."]
    assert mornings["with no build"].texts("index", ".acknowledgement") == ["Nobody has acknowledged this."]


def test_counts_agree_with_their_rows_and_with_each_other(bad):
    states = Counter(bad.texts("incidents", ".incidents tbody .badge"))
    said = {
        s: n for n, s in re.findall(r"(\d+) (open|acknowledged|to review|closed)", bad.texts("incidents", ".lede")[0])
    }
    assert {state: int(number) for state, number in said.items()} == states
    by_dimension, by_model = (
        [
            sum(int(found[n]) for each in bad.texts(*cells) if (found := re.match(r"(\d+) of (\d+)", each)))
            for n in (1, 2)
        ]
        for cells in (("index", "#scores dd"), ("models", "[data-label='Rules met']"))
    )
    assert by_dimension == by_model != [0, 0]


def test_compiled_sql_says_that_it_includes_held_rows(bad):
    assert ["rows that are held" in text(bad.page(name).select_one("#compiled")) for name in (ODS, DWD)] == [
        True,
        False,
    ]


def test_the_page_of_a_warning_says_how_to_acknowledge_it(bad):
    assert bad.texts("incidents/3", ".steps code") == ["dbt build -s +dwd_shop_orders+", "layergate incidents 3 --ack"]


def test_products_models_runs_and_incidents_link_to_each_other(bad):
    assert bad.links("incidents/1") >= {"products/sales", ODS, DWD, "runs/2", "runs/3", "incidents/2"}
    assert bad.links("products/sales") >= {ODS, "runs/3", "incidents/1", "incidents/4"}
    assert bad.links(ODS) >= {"products/sales", "runs/2", "incidents/1", "incidents/4"}
    assert bad.links("runs/2") >= {"products/sales", ODS, "incidents/1"}
    assert bad.links("runs/1") >= {"products/sales"}
    pages = {
        file: BeautifulSoup(file.read_text(encoding="utf-8"), "html.parser") for file in bad.folder.rglob("*.html")
    }
    for file, page in pages.items():
        for link in (urlsplit(link["href"]) for link in page.select("a") if "lineage.html" not in link["href"]):
            target = pages[(file.parent / link.path).resolve() if link.path else file]
            assert not link.fragment or target.find(id=unquote(link.fragment)), (file.name, link)
        assert all(page.find(id=button["popovertarget"]) for button in page.select("[popovertarget]"))


def test_the_noisiest_rules_are_sentences_that_link_to_their_models(bad):
    assert bad.texts("incidents", ".noisiest tbody tr")[0] == "2 ods_shop_orders id must be unique"
    assert bad.page("incidents").select_one(".noisiest a")["href"] == f"{ODS}.html#rules"


def test_a_past_block_stays_on_its_model(bad):
    assert "2024-03-10 03:00 UTC run 2 blocked id must be unique" in bad.texts(ODS, ".builds tbody tr")
    days = [text(one) for one in bad.rule(ODS, "id must be unique").select("figcaption span")]
    assert days == ["failed, then repaired: 2024-03-09", "failed: 2024-03-10"]


def test_a_quarantine_shows_the_rows_own_day_the_rule_and_the_table(bad):
    assert bad.texts(ODS, ".quarantine tbody tr") == ["2024-03-09 3 rows qty must be at least 0 in 50% of rows"]
    assert text(bad.rule(ODS, "qty must be").figcaption) == "quarantined: 2024-03-09"
    query = bad.page(ODS).select_one("#quarantine ~ .copyable")
    assert "ods_shop_orders__quarantine" in query.text
    assert sorted(row[0] for row in bad.project.rows(query.code.text)) == [910, 911, 912]


def test_a_source_of_files_shows_its_folder_its_newest_day_and_its_checks(bad):
    facts = bad.facts("models/shop.orders")
    assert (facts["Folder"], facts["Newest day"]) == ("landing/orders", "2024-03-10")
    assert (facts["Last loaded"], "Last update" in facts) == ("2024-03-11 03:00 UTC", False)
    assert text(bad.rule("models/shop.orders", "every file must be whole").select_one(".badge")) == "passed"
    assert "nothing holds its rows back" not in bad.page("models/shop.orders").text


def test_a_skipped_model_shows_what_blocked_it_and_its_standing_warning(bad):
    assert bad.texts(DWD, "#trouble p") == [
        "It was skipped in run 4, because ods_shop_orders was blocked.",
        "id must be unique: 4 of 8 rows (50%) on 2024-03-10",
        "Its incident is #4 block.",
    ]
    assert bad.facts(DWD)["Last build"] == "2024-03-10 10:15 UTC, in run 3"
    warning = bad.rule(DWD, "id must be between 0 and 950: 1 of 7 rows")
    assert (text(warning.select_one(".badge")), [row[0] for row in bad.run(warning)]) == ("warning", [999])


def test_only_a_pii_columns_values_are_withheld_from_a_rule(good, bad):
    for site in (good, bad):
        for sentence in ("amount must be at least 0", "length of email must be at least 3", "none of <pii>"):
            assert site.rule(DWD, sentence)
        assert not [file for file in site.folder.rglob("*.*") if "@example.com" in file.read_text(encoding="utf-8")]


def test_rules_that_did_not_run_are_counted(good, bad):
    assert good.facts("index", "#scores")["consistency"] == "1 of 2, 1 not judged"
    assert bad.facts("index", "#scores")["consistency"] == "1 of 2, 1 not run"
    assert "consistency 50% (1/2, 1 not run)" in bad.project.layergate("status").stdout


def test_a_late_product_shows_todays_miss_on_its_chart_too(bad):
    assert bad.texts("products/sales", "#deadlines tbody tr") == [
        "2024-03-11 still not ready, 30m after its deadline",
        "2024-03-10 ready 1h 15m late",
        "2024-03-09 ready 6h early",
    ]
    assert bad.texts("products/sales", "#deadlines > p strong") == ["still not ready, 30m after its deadline"]
    marks = bad.page("products/sales").select(".line circle")
    assert [mark.get("class") for mark in marks] == [None, ["out"], ["out"]]


def test_a_rule_with_no_baseline_is_not_judged(good):
    assert text(good.rule(ODS, NO_BASELINE).select_one(".badge")) == "not judged"
    daily = good.rule(ODS, "from the day before")
    assert (text(daily.select_one(".badge")), text(daily.figcaption)) == ("passed", "not judged: 2024-03-01")


def test_strips_share_one_axis_and_a_chart_lists_its_days_and_ranges(bad):
    page = bad.page(ODS)
    assert {text(dates.select("span")[1]) for dates in page.select(".dates")} == {"2024-03-10"}
    assert {strip["viewbox"] for strip in page.select(".strip svg")} == {"0 0 14 10"}
    rows = [list(map(text, row.select("td"))) for row in bad.rule(ODS, "from the day before").select("tbody tr")]
    assert (rows[0], rows[-1]) == (["2024-03-09", "7", "at least 3"], ["2024-03-01", "6", "not judged"])


def test_an_analyst_can_run_the_name_the_compiled_sql_and_the_query_for_offending_rows(bad):
    assert bad.project.rows(f"select count(*) from {bad.facts(ODS)['Select from']}") == [(55,)]
    assert len(bad.run(bad.page(DWD).select_one("#compiled"))) == 55
    assert [row[0] for row in bad.run(bad.rule(ODS, "id must be unique"))] == [1001, 1001, 1002, 1002]


@pytest.fixture(scope="module")
def mishaps(tmp_path_factory):
    """Each model goes wrong in its own way in the second build, and so does a release."""
    project = Project.create(tmp_path_factory.mktemp("mishaps") / "shop")
    project.rows("create table input as select 1 as id, 'ada@' || 'example.com' as email")
    email = {"name": "email", "config": {"meta": {"pii": True}}}
    source = {"name": "raw", "schema": "main", "tables": [{"name": "input", "columns": [email]}]}
    tested = {"name": "ods_tested", "columns": [{"name": "id", "data_tests": [{"accepted_values": given(values=[1])}]}]}
    project.write("models/schema.yml", {"sources": [source], "models": [tested]})
    rows, ids = "{{ source('raw', 'input') }}", "select id from {{ ref('tmp_ids') }}"
    project.model("tmp_ids", f"select id from {rows}", materialized="ephemeral")
    project.model("ods_kept", ids, between("id", 0), pattern="write-audit-publish")
    project.model("ods_view", ids, between("id", 0), materialized="view")
    project.model(
        "ods_query", ids, rule("unexpected_rows_expectation", unexpected_rows_query="from {batch} where id < 0")
    )
    project.edit("expectations/ods/ods_query.yml", "expect_unexpected", "unexpected")
    project.model("ods_tested", "select 1 as id union all select * from range({{ var('more', 0) }})")
    project.model("ods_broken", f"select case when id < 0 then error('no') else id end as id from {rows}")
    project.model("ods_salted", "select md5('a' || '{{ env_var(\"SALT\") }}') as id", rule("metric_to_be_typical"))
    listing = "{{ run_query('select min(email) from input')[0][0] if execute }}"
    project.model("ods_listed", f"select id from {rows} where email = '{listing}'")
    project.products(
        view=("ods_view", {"asset_level": "A2"}),
        salted=("ods_salted", {"asset_level": "A1", "deadline": "09:00", "release_to": ["file"]}),
    )
    env = {"SALT": "pepper-and-thyme"}
    project.build(env=env | at(2, "02:00"))
    project.rows("insert into input values (-5, 'x'), (-6, 'y')")
    project.edit("models/ods/ods_tested.sql", "{{ var('more', 0) }}", "7, 9")
    project.edit("models/ods/ods_salted.sql", "'a'", "'b'")
    shutil.rmtree(project.root / "releases")
    project.write("releases", "a file, where a folder should be")
    project.build(passes=False, env=env | at(2, "03:00"))
    return Site(project, "site", env | at(2, "04:00"))


def test_each_kind_of_failure_is_a_task_and_the_highest_level_comes_first(mishaps):
    tasks = mishaps.texts("index", ".task h3")
    assert tasks[:2] == ["not released salted was not released A1", "blocked ods_view is blocked A2"]
    assert sorted(tasks[2:]) == [
        "blocked ods_kept is blocked Ax",
        "blocked ods_query is blocked Ax",
        "blocked ods_tested is blocked Ax",
        "error ods_broken failed to build Ax",
    ]


def test_a_product_whose_later_release_failed_is_not_ready_and_one_that_shows_bad_rows_is_not_trusted(mishaps):
    assert mishaps.texts("index", ".verdict, .foot .badge") == [
        "Checked, but out of date",
        "not ready",
        "Do not rely on it",
    ]


@pytest.mark.parametrize(
    ("model", "reads", "ids"),
    [
        ("ods_kept", "the batch that was rejected", [-6, -5]),
        ("ods_view", "the model's own SQL", [-6, -5]),
        ("ods_query", "the model's own SQL", [-6, -5]),
        ("ods_tested", "the model's own SQL", [7, 8]),
    ],
)
def test_the_query_finds_the_offending_rows_wherever_they_are(mishaps, model, reads, ids):
    query = mishaps.page(f"models/{model}").select_one(".query")
    assert (reads in query.text, [row[0] for row in mishaps.run(query)]) == (True, ids)


def test_compiled_sql_holds_no_secret_and_no_personal_value(mishaps):
    assert "'b' || '<SALT>'" in mishaps.page("models/ods_salted").select_one("#compiled").text
    assert "Its compiled SQL is not shown" in mishaps.page("models/ods_listed").text
    everything = "".join(file.read_text(encoding="utf-8") for file in mishaps.folder.rglob("*.*"))
    assert ("pepper" in everything, "ada@example" in everything) == (False, False)


def test_status_and_the_ledger_say_that_a_rule_with_no_baseline_is_not_judged(mishaps):
    project = mishaps.project
    assert re.search(r"not judged +critical +the row count", project.layergate("status", "ods_salted").stdout)
    found = json.loads(project.layergate("status", "ods_salted", "--json").stdout)
    [result] = found["models"][0]["rules"]
    assert (result["success"], result["judged"], found["scores"]["integrity"]) == (True, False, None)


@pytest.fixture(scope="module")
def zipper(tmp_path_factory):
    """Current rows are published under a waiver. The next night their zipper is blocked, and the waiver is revoked."""
    project = Project.create(tmp_path_factory.mktemp("zipper") / "shop")
    project.land("orders/2024-03-02.csv", "id,amount\n1,5\n2,-1\n")
    project.new("orders", "--key", "id", "--history")
    project.edit(
        "models/buffer/shop/source_shop_orders.yml", "format: csv", f"format: csv\n{' ' * 14}ended: 2024-03-31"
    )
    project.suite("ods_shop_orders", between("amount", 0))
    project.suite("dwd_shop_orders_zip", between("amount", None, 100))
    project.model("app_sales", "select sum(amount) as revenue from {{ ref('dwd_shop_orders_zip') }}")
    project.products(sales=("app_sales", {"asset_level": "A1", "deadline": "09:00"}))
    waiver = ("waive", "ods_shop_orders", "expect_column_values_to_be_between", "--date", "2024-03-02")
    project.layergate(*waiver, "--reason", "A refund", env=at(3, "01:00"))
    project.build(env=at(3, "02:00"))
    said = {"good": project.layergate("monitor", env=at(3, "09:30")).stdout}
    project.land("orders/2024-03-03.csv", "id,amount\n1,600\n")
    project.model("app_new", "select id from {{ ref('dwd_shop_orders_zip') }}")
    project.build(passes=False, env=at(4, "02:00"))
    said["bad"] = project.layergate("monitor", env=at(4, "03:00")).stdout
    project.layergate(*waiver, "--revoke", env=at(4, "03:30"))
    return Site(project, "site", at(4, "04:00")), said


def test_on_a_good_morning_the_monitor_says_that_the_deadline_was_met(zipper):
    first, last = zipper[1]["good"].splitlines()
    assert first.startswith("sales met its deadline of 2024-03-03 09:00 UTC. It is next due 2024-03-04 09:00 UTC")
    assert last == "There are no health or after-publish rules to run."


def test_days_that_a_block_holds_up_are_put_down_to_the_block(zipper):
    site, said = zipper
    hole = "dwd_shop_orders_zip has not loaded its input for 2024-03-03, because it is blocked."
    assert said["bad"].splitlines()[:2] == [
        "BLOCKED dwd_shop_orders_zip (A1)",
        "  amount must be at most 100: 1 of 1 row (100%) on 2024-03-03 (expectations/dwd/dwd_shop_orders_zip.yml:2)",
    ]
    assert hole in said["bad"]
    assert site.texts("products/sales", "p.callout") == [f"missing days {hole}"]


def test_a_blocked_zipper_keeps_its_data_date_and_offers_its_offending_rows(zipper):
    site, name = zipper[0], "models/dwd_shop_orders_zip"
    assert site.facts(name)["Data to"] == "2024-03-02"
    assert site.texts("index", ".verdict + p strong") == ["Its data runs to 2024-03-02, which is 1 day behind."]
    assert [row[:2] for row in site.run(site.rule(name, "at most 100"))] == [(1, 600)]


def test_a_rule_whose_waiver_is_revoked_fails(zipper):
    found = zipper[0].rule(ODS, "at least 0: its waiver for 2024-03-02 is revoked")
    assert (text(found.select_one(".badge")), text(found.figcaption)) == ("failed", "failed: 2024-03-02")
    cells = zipper[0].page("products/sales").select("[data-label='Rules met']")
    assert {text(cell.parent.td): text(cell) for cell in cells}["ods_shop_orders"] == "1 of 2"


def test_the_name_of_a_table_that_does_not_exist_yet_says_so(zipper):
    names = {name: zipper[0].facts(f"models/{name}")["Select from"] for name in ("app_new", "app_sales")}
    assert [name for name, said in names.items() if "No build has published it yet." in said] == ["app_new"]


def test_a_feed_with_a_last_day_is_not_said_to_have_ended_before_it(zipper):
    assert zipper[0].facts("models/shop.orders")["Delivers"] == "until 2024-03-31, its last day"
