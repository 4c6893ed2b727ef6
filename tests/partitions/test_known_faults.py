"""Small inputs that once gave a green build with a wrong table, or a block that no repair could lift."""

import re

import pytest

from partitions.feeds import D1, D2, D3, D4, OPEN, buffer, days, land, morning_after, ods, printed_builds
from partitions.sharing import play_together
from support import between, rule

pytestmark = pytest.mark.usefixtures("lean_dbt")
ASIDE = {"severity": "warning", "meta": {"quarantine": True}}
VERSIONS = "id, n, valid_from, valid_to"
CASES = []


def case(steps):
    """See `sharing`: each `yield` is a `dbt build`."""
    CASES.append(steps)
    return steps


# Business days and joins


@case
def corrected_keys_keep_the_other_rows_of_their_business_day(shop):
    land(shop, "dated", D1, f"id,n,day / 1,10,{D1} / 2,20,{D1} / 3,30,{D1}")
    shop.new("dated", "--key", "id")
    shop.model("dwd_dated", f"select id, n, day as dt from {days('ods_shop_dated')}")
    yield
    land(shop, "dated", D2, f"id,n,day / 1,11,{D1}")
    yield
    land(shop, "dated", D3, f"id,n,day / 2,21,{D1}")
    yield
    assert shop.table("dwd_dated") == [(1, 11, D1), (2, 21, D1), (3, 30, D1)]


@case
def a_late_event_redoes_its_business_day(shop):
    land(shop, "late", D1, f"id,n,day / 1,10,{D1}")
    buffer(shop, "late", id="bigint", n="bigint", day="date")
    shop.model("dwd_late", f"select id, n, day as dt from {days('buffer_late')}")
    by_day = days("buffer_late", "by='day'")
    shop.model("dws_late", f"select day as dt, sum(n) as n from {by_day} group by day")
    yield
    land(shop, "late", D2, f"id,n,day / 2,20,{D1} / 3,5,{D2}")
    yield
    assert shop.table("dwd_late") == [(1, 10, D1), (2, 20, D1), (3, 5, D2)]
    assert shop.table("dws_late") == [(D1, 30), (D2, 5)]


@case
def a_join_to_current_rows_follows_them(shop):
    land(shop, "orders", D1, "id,status / 1,new")
    land(shop, "lines", D1, "id,n / 1,10")
    shop.new("orders", "--key", "id")
    ods(shop, "lines")
    shop.model(
        "dwd_lines",
        f"select id, status, lines.dt from {days('ods_lines')} as lines join {{{{ ref('ods_shop_orders') }}}} as orders using (id)",
    )
    yield
    land(shop, "orders", D2, "id,status / 1,paid")
    yield
    land(shop, "orders", D3, "id,status / 1,refunded")
    yield
    assert shop.table("dwd_lines") == [(1, "refunded", D1)]


@case
def a_late_version_redoes_the_later_days_of_an_as_of_join(shop):
    land(shop, "prices", D1, "id,price / 1,5")
    land(shop, "prices", D4, "id,price / 1,9")
    for day in (D1, D2, D3, D4):
        land(shop, "sales", day, f"id,n / 1,{day.day}")
    shop.new("prices", "--key", "id", "--history")
    ods(shop, "sales")
    as_of = "prices.id = sales.id and valid_from <= sales.dt and sales.dt < valid_to"
    for name, prices in (
        ("dwd_as_of", days("dwd_shop_prices_zip")),
        ("dwd_as_of_whole", "{{ ref('dwd_shop_prices_zip') }}"),
    ):
        shop.model(name, f"select sales.dt, price from {days('ods_sales')} as sales join {prices} as prices on {as_of}")
    yield
    land(shop, "prices", D2, "id,price / 1,7")
    yield
    assert shop.table("dwd_as_of") == shop.table("dwd_as_of_whole") == [(D1, 5), (D2, 7), (D3, 7), (D4, 9)]


@case
def a_corrected_day_redoes_the_distinct_counts_whose_windows_hold_it(shop):
    for day in (D1, D2, D3):
        land(shop, "visits", day, f"id,n / {day.day},1")
    ods(shop, "visits")
    shop.model(
        "dws_visitors",
        f"""
        select calendar.dt, count(distinct id) as visitors
        from (select distinct dt from {days("ods_visits")}) as calendar
        join {days("ods_visits", "before=6")} as visits on visits.dt between calendar.dt - 6 and calendar.dt
        group by calendar.dt
        """,
    )
    shop.model(
        "dws_visitors_rolling", "{{ layergate_rolling(ref('ods_visits'), sums=['n'], distincts=['id'], windows=[7]) }}"
    )
    yield
    assert shop.table("dws_visitors") == [(D1, 1), (D2, 2), (D3, 3)]
    land(shop, "visits", D1, "id,n / 2,1 / 8,1 / 9,1")
    yield
    assert (
        shop.table("dws_visitors")
        == shop.table("dws_visitors_rolling", "dt, id_distinct_7d")
        == [(D1, 3), (D2, 3), (D3, 4)]
    )


@case
def a_rolling_sum_loses_a_day_that_has_become_empty(shop):
    land(shop, "rolled", D1, "id,n / 1,10")
    land(shop, "rolled", D2, "id,n / 2,5")
    ods(shop, "rolled")
    shop.model("tmp_rolled", "select id, n, dt from {{ ref('ods_rolled') }}")
    for name, daily in (("dws_rolled", "ods_rolled"), ("dws_rolled_plain", "tmp_rolled")):
        shop.model(name, f"{{{{ layergate_rolling(ref('{daily}'), sums=['n'], windows=[2]) }}}}")
    yield
    assert shop.table("dws_rolled") == shop.table("dws_rolled_plain") == [(D1, 10), (D2, 15)]
    land(shop, "rolled", D2, "id,n")
    yield
    assert shop.table("dws_rolled") == [(D1, 10), (D2, 10)]  # an empty file's day is still a day of its buffer
    assert shop.table("dws_rolled_plain") == [(D1, 10)]


@case
def a_union_loads_the_days_of_both_inputs(shop):
    land(shop, "online", D2, "id,n / 1,10")
    ods(shop, "online")
    shop.model("tmp_offline", f"select 7 as n, date '{D1}' as dt")
    shop.model("dwd_both", f"select n, dt from {days('ods_online')} union all select n, dt from {days('tmp_offline')}")
    yield
    assert shop.table("dwd_both") == [(7, D1), (10, D2)]
    shop.model("tmp_offline", f"select 7 as n, date '{D1}' as dt union all select 8, date '{D3}'")
    yield
    assert shop.table("dwd_both") == [(7, D1), (8, D3), (10, D2)]


# Changes to the project


@case
def a_change_of_sql_of_columns_or_of_a_dimension_reaches_every_day(shop):
    land(shop, "cents", D1, "id,n / 1,1")
    ods(shop, "cents")
    shop.write("seeds/names.csv", "id,name\n1,old\n")
    shop.model("dwd_corrected", f"select n * 100 as n, dt from {days('ods_cents')}")
    shop.model("dwd_widened", f"select n, dt from {days('ods_cents')}")
    shop.model("dwd_named", f"select name, dt from {days('ods_cents')} as cents join {{{{ ref('names') }}}} using (id)")
    yield
    land(shop, "cents", D2, "id,n / 1,2")
    shop.model("dwd_corrected", f"select n, dt from {days('ods_cents')}")
    shop.model("dwd_widened", f"select n, n + 1 as next, dt from {days('ods_cents')}")
    shop.write("seeds/names.csv", "id,name\n1,new\n")
    yield
    assert shop.table("dwd_corrected") == [(1, D1), (2, D2)]
    assert shop.table("dwd_widened") == [(1, 2, D1), (2, 3, D2)]
    assert shop.table("dwd_named") == [("new", D1), ("new", D2)]


@case
def a_table_that_is_rewritten_to_load_by_day_holds_its_rows_once(shop):
    land(shop, "plain", D1, "id,n / 1,10 / 2,20")
    ods(shop, "plain")
    shop.model("dwd_plain", "select id, n from {{ ref('ods_plain') }}")
    yield
    shop.model("dwd_plain", f"select id, n, dt from {days('ods_plain')}")
    yield
    assert shop.table("dwd_plain") == [(1, 10, D1), (2, 20, D1)]


@case
def a_new_critical_rule_judges_the_published_days(shop):
    land(shop, "audited", D1, "id,n / 1,-1")
    ods(shop, "audited")
    yield
    land(shop, "audited", D2, "id,n / 2,5")
    shop.suite("ods_audited", between("n", 0))
    yield {"ods_audited"}
    yield {"ods_audited"}  # and it does not pass by being tried again
    land(shop, "audited", D1, "id,n / 1,1")
    yield
    assert shop.table("ods_audited") == [(1, 1, D1), (2, 5, D2)]


@case
def a_change_to_the_changes_model_or_to_its_seed_rewrites_the_whole_history(shop):
    changes = "models/ods/shop/ods_shop_rated_changes.sql"
    joined = "{{ config(materialized='ephemeral') }} select id, n * rate as n, dt, _change from {{ ref('buffer_shop_rated') }}, {{ ref('rates') }}"
    land(shop, "rated", D1, "id,n / 1,10 / 2,50")
    land(shop, "rated", D2, "id,n / 1,20")
    shop.new("rated", "--key", "id", "--history")
    shop.write("seeds/rates.csv", "rate\n1\n")
    shop.write(changes, joined)
    yield
    shop.write("seeds/rates.csv", "rate\n2\n")
    land(shop, "rated", D3, "id,n / 1,30")
    yield
    assert shop.table("ods_shop_rated", "id, n, dt") == [(1, 60, D3), (2, 100, D1)]
    assert shop.table("dwd_shop_rated_zip", VERSIONS) == [
        (1, 20, D1, D2),
        (1, 40, D2, D3),
        (1, 60, D3, OPEN),
        (2, 100, D1, OPEN),
    ]
    shop.edit(changes, "n * rate", "greatest(n, 20)")  # the first two versions become one
    land(shop, "rated", D4, "id,n / 1,40")
    yield
    assert shop.table("ods_shop_rated", "id, n, dt") == [(1, 40, D4), (2, 50, D1)]
    assert shop.table("dwd_shop_rated_zip", VERSIONS) == [
        (1, 20, D1, D3),
        (1, 30, D3, D4),
        (1, 40, D4, OPEN),
        (2, 50, D1, OPEN),
    ]


# Current rows and zippers


@case
def a_blocked_change_that_a_later_one_replaces_reaches_no_table(shop):
    land(shop, "blocked", D1, "id,n / 1,10 / 2,15")
    shop.new("blocked", "--key", "id", "--history")
    shop.suite("ods_shop_blocked", between("n", 0))
    yield
    land(shop, "blocked", D2, "id,n / 2,-999")
    yield {"ods_shop_blocked"}
    assert shop.table("dwd_shop_blocked_zip", VERSIONS) == [(1, 10, D1, OPEN), (2, 15, D1, OPEN)]
    land(shop, "blocked", D3, "id,n / 2,20")
    yield
    assert shop.table("ods_shop_blocked", "id, n") == [(1, 10), (2, 20)]
    assert shop.table("dwd_shop_blocked_zip", VERSIONS) == [(1, 10, D1, OPEN), (2, 15, D1, D3), (2, 20, D3, OPEN)]


@case
def a_key_whose_change_is_quarantined_keeps_its_last_good_version(shop):
    land(shop, "kept", D1, "id,n / 1,10")
    shop.new("kept", "--key", "id", "--history")
    shop.suite("ods_shop_kept", between("n", 0, **ASIDE))
    yield
    land(shop, "kept", D2, "id,n / 1,-40")
    yield
    assert shop.table("ods_shop_kept", "id, n, dt") == [(1, 10, D1)]
    assert shop.table("dwd_shop_kept_zip", VERSIONS) == [(1, 10, D1, OPEN)]
    assert shop.table("main_audit.ods_shop_kept__quarantine", "id, n, _day") == [(1, -40, D2)]


@case
def an_older_change_does_not_win_once_the_newer_one_has_expired(shop):
    land(shop, "ordered", D1, "id,n,upd / 1,90,9")
    land(shop, "ordered", D2, "id,n,upd / 2,10,1")
    shop.new("ordered", "--key", "id", "--history")
    shop.edit("models/buffer/shop/buffer_shop_ordered.yml", "lifecycle: forever", "lifecycle: 1d")
    for model in ("ods/shop/ods_shop_ordered", "dwd/shop/dwd_shop_ordered_zip"):
        shop.edit(f"models/{model}.sql", 'key=["id"]', "key=['id'], order_by='upd'")
    yield
    assert shop.layergate("expire").returncode == 0
    assert shop.table("buffer_shop_ordered", "dt") == [(D2,)]
    land(shop, "ordered", D3, "id,n,upd / 1,30,3")
    yield
    assert shop.table("ods_shop_ordered", "id, n, upd") == [(1, 90, 9), (2, 10, 1)]
    assert shop.table("dwd_shop_ordered_zip", VERSIONS) == [(1, 90, D1, OPEN), (2, 10, D2, OPEN)]


@case
def a_row_that_is_sent_again_unchanged_keeps_its_day(shop):
    land(shop, "repeated", D1, "id,n / 1,10 / 2,20")
    shop.new("repeated", "--key", "id")
    yield
    land(shop, "repeated", D2, "id,n / 1,10 / 2,21")
    yield
    assert shop.table("ods_shop_repeated", "id, n, dt") == [(1, 10, D1), (2, 21, D2)]


@case
def a_key_that_a_full_export_drops_is_deleted(shop):
    land(shop, "customers", D1, "id,n / 1,10 / 2,20")
    shop.new("customers", "--key", "id", "--history", "--snapshot")
    yield
    land(shop, "customers", D3, "id,n / 1,10")
    yield
    assert shop.table("ods_shop_customers", "id, n, dt") == [(1, 10, D1)]
    assert shop.table("dwd_shop_customers_zip", VERSIONS) == [(1, 10, D1, OPEN), (2, 20, D1, D3)]


# Quarantine


@case
def a_quarantined_row_does_not_block_the_correction_of_another_day(shop):
    one_in_four = between("n", 0, mostly=0.7, meta={"quarantine": True})
    for table in ("held", "heldkeys"):
        land(shop, table, D1, "id,n / 1,-1 / 2,1 / 3,1 / 4,1")
        land(shop, table, D2, "id,n / 5,50")
    ods(shop, "held", one_in_four)
    shop.new("heldkeys", "--key", "id")
    shop.suite("ods_shop_heldkeys", one_in_four)
    yield
    for table in ("held", "heldkeys"):
        land(shop, table, D2, "id,n / 5,55")
    yield
    for name in ("ods_held", "ods_shop_heldkeys"):
        assert shop.table(name, "id, n") == [(2, 1), (3, 1), (4, 1), (5, 55)]
        assert shop.table(f"main_audit.{name}__quarantine", "id, _day") == [(1, D1)]


@case
def a_quarantined_row_publishes_once_its_cause_is_repaired(shop):
    known = rule("column_values_to_exist_in", column="id", model="known", **ASIDE)
    land(shop, "released", D1, "id,n / 1,10 / 2,20 / 1,99")
    shop.write("seeds/known.csv", "id\n1\n")
    ods(shop, "released", known, between("n", 0, 50, **ASIDE), after="known")
    yield
    assert shop.table("ods_released", "id, n") == [(1, 10)]
    shop.write("seeds/known.csv", "id\n1\n2\n")
    yield
    assert shop.table("ods_released", "id, n") == [(1, 10), (2, 20)]
    shop.suite("ods_released", known, between("n", 0, 100, **ASIDE))
    yield
    assert shop.table("ods_released", "id, n") == [(1, 10), (1, 99), (2, 20)]
    assert not shop.table("main_audit.ods_released__quarantine", "id")


@case
def a_reconciliation_counts_quarantined_rows_and_says_so(shop):
    totals = rule("totals_to_match", column="n", model="buffer_summed", other_column="n", meta={"id": "totals"})
    land(shop, "summed", D1, "id,n / 1,10 / 2,99")
    ods(shop, "summed", between("n", 0, 50, **ASIDE), totals)
    yield
    assert shop.table("ods_summed", "id, n") == [(1, 10)]
    verdict = shop.rules("ods_summed")["totals"]
    assert verdict["success"]
    assert re.search("quarantine|held|set aside", verdict["detail"])


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    return play_together(CASES, tmp_path_factory.mktemp("faults") / "shop")


@pytest.mark.parametrize("steps", CASES, ids=lambda steps: steps.__name__)
def test_known_fault(errors, steps):
    if errors[steps]:
        raise errors[steps]


# Cases that need commands of their own


def test_a_total_is_never_compared_with_a_row_count_by_default(project):
    totals = rule("totals_to_match", column="total", model="dwd_parts")
    project.model("dwd_parts", "select unnest([10, 20]) as total")
    project.model("dws_right", "select sum(total) as total from {{ ref('dwd_parts') }}", totals)
    project.model("dws_wrong", "select count(*) as total from {{ ref('dwd_parts') }}", totals)
    done = project.dbt("build")
    assert done.returncode != 0
    assert project.table("dws_wrong") is None
    assert project.table("dws_right") == [(30,)] or "other_column" in done.output


def test_no_command_that_a_block_prints_loses_rows_of_a_full_export(project):
    land(project, "stock", D1, "id,n / 1,10 / 2,20")
    project.new("stock", "--key", "id", "--history", "--snapshot")
    project.suite("ods_shop_stock", between("n", 0))
    project.build(env=morning_after(D1))
    land(project, "stock", D2, "id,n / 1,10 / 2,20")
    land(project, "stock", D3, "id,n / 1,10 / 2,-5")
    for command in printed_builds(project.build(passes=False, env=morning_after(D3))):
        project.layergate(*command, env=morning_after(D3))

    assert project.table("ods_shop_stock", "id, n, dt") == [(1, 10, D1), (2, 20, D1)]
    assert project.table("dwd_shop_stock_zip", VERSIONS) == [(1, 10, D1, OPEN), (2, 20, D1, OPEN)]
    assert project.layergate("status", env=morning_after(D3)).returncode == 1
    assert "ods_shop_stock" in str(project.incidents(env=morning_after(D3)))


def test_publishing_the_other_days_leaves_a_blocked_day_unhealthy(project):
    land(project, "sales", D1, "id,n / 1,10")
    ods(project, "sales", between("n", 0))
    project.build(env=morning_after(D1))
    land(project, "sales", D2, "id,n / 2,-5")
    land(project, "sales", D3, "id,n / 3,30")
    for command in printed_builds(project.build(passes=False, env=morning_after(D3))):
        project.layergate(*command, env=morning_after(D3))

    assert project.table("ods_sales") == [(1, 10, D1), (3, 30, D3)]
    assert project.layergate("status", env=morning_after(D3)).returncode == 1
    assert "ods_sales" in str(project.incidents(env=morning_after(D3)))


def test_an_overwritten_export_is_a_new_version(project):
    land(project, "products", "products", "id,n / 1,10 / 2,20")
    project.new("products", "--key", "id", "--history", "--snapshot")
    assert project.layergate("build", "--date", D1).returncode == 0
    land(project, "products", "products", "id,n / 1,11 / 2,20")
    project.build(env=morning_after(D3))
    assert project.table("ods_shop_products", "id, n, dt") == [(1, 11, D3), (2, 20, D1)]
    assert project.table("dwd_shop_products_zip", VERSIONS) == [(1, 10, D1, D3), (1, 11, D3, OPEN), (2, 20, D1, OPEN)]
