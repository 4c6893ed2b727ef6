"""Every rule, on models that must fire and near misses that must not. One project holds them all."""

import json

import pytest

from support import REPOSITORY, Project, between, not_null, rule, unique

T, U, DAILY = "{{ ref('ods_shop_t') }}", "{{ ref('ods_shop_u') }}", "{{ ref('ods_shop_daily') }}"
DAYS = "{{ layergate_days(ref('ods_shop_daily')) }}"
INCREMENTAL = "{{ config(materialized='incremental') }}"

FIRES = {
    "zero-denominator": [
        f"select a / b as r from {T}",
        f"select a // b as r from {T}",
        f"select a % b as r from {T}",
        f"select sum(a) / count(*) as r from {T}",
        f"select id, sum(a) / count(b) as r from {T} group by id",
        f"select id, 1 / count(*) filter (a > 0) as r from {T} group by id",
        f"select a / coalesce(b, 0) as r from {T}",
        f"select a / greatest(b, 0) as r from {T}",
        f"select a / nullif(b, 1) as r from {T}",
        f"select a / b as r from {T} where b >= 0",
        f"select a / b as r from {T} where b > 0 or a > 0",
        f"select a / b as r from {T} where a > 0",
        f"select case when b = 0 then a / b end as r from {T}",
        f"select a / (b - 1) as r from {T} where b > 0",
        f"with kept as (select * from {T} where b > 0) select a / b as r from {T}",
        f"with kept as (select a, a as b from {T} where {T}.b > 0) select a / b as r from kept",
        f"select t.a / u.b as r from {T} as t join {U} as u using (id) where t.b > 0",
        f"select a / 0 as r from {T}",
    ],
    "null-comparison": [
        f"select a from {T} where a = null",
        f"select case when a <> NULL then 1 end as r from {T}",
        f"select a from {T} where a not in (1, null)",
        f"select case a when null then 1 end as r from {T}",
        f"select a from {T} where a not in (select b from {U})",
        f"select sum(a + b) as r from {T}",
        f"select t.id + u.id as r from {T} as t left join {U} as u on t.a = u.b",
    ],
    "column-order": [
        f"select a, b from {T} union all select b, a from {U}",
        f"select * from {T} union all select * from {U}",
        "{{ config(post_hook='insert into log select 1, 2') }} select 1 as a",
        "{{ config(post_hook='insert into log (a, b) select b, a from {{ this }}') }} select 1 as a",
    ],
    "type-drift": [f"select cast(price as integer) as price from {T}"],
    "partition-pruning": [
        f"{INCREMENTAL} select * from {DAILY}",
        f"{INCREMENTAL} select * from {DAILY} where a > 0",
        f"select * from {DAILY} where strftime(dt, '%Y') = '2024'",
    ],
    "mixed-days": [
        f"select dt, sum(a) over (order by dt) as r from {DAYS}",
        f"select x.dt, y.a from {DAYS} as x join {DAYS} as y on x.a = y.a",
    ],
    "large-scan": [
        f"select * from {DAILY}",
        f"select x.a from {DAILY} as x cross join {DAILY} as y",
    ],
    "layer-order": ["select * from {{ source('shop', 'raw') }}", "select * from {{ ref('app_shop_report') }}"],
    "unparsed": ["select a from t where (a > 1", "select 1; select 2", "select {{ no_such_macro() }}"],
}
QUIET = {
    "zero-denominator": [
        f"select a / nullif(b, 0) as r from {T}",
        f"select a / nullif(b, 0)::double as r from {T}",
        f"select a / greatest(b, 1) as r from {T}",
        f"select a / 60.0 as r, a / (24 * 60) as s, a % 7 as t, a / -1 as u from {T}",
        f"select case when b = 0 then null else a / b end as r from {T}",
        f"select case b when 0 then 0 else a / b end as r from {T}",
        f"select case when b > 0 and a > 0 then a / b end as r from {T}",
        f"select if(b <> 0, a / b, 0) as r from {T}",
        f"select a / case when b = 0 then 1 else b end as r from {T}",
        f"select a / b as r from {T} where 0 < b",
        f"select a / b as r from {T} as t where not t.B = 0",
        f"select a / b as r from {T} where b between 1 and 5",
        f"select id, sum(a) / sum(b) as r from {T} group by id having sum(b) > 0",
        f"select id, sum(a) / count(*) as r from {T} group by id",
        f"select a / count(*) over () as r from {T}",
        f"select sum(a / b) filter (b > 0) as r from {T}",
        f"with kept as (select * from {T} where b > 0), next as (from kept) select a / b as r from next",
        f"with safe as (select a, nullif(b, 0) as c from {T}) select a / c as r from safe",
        f"with n as (select id, count(*) as n from {T} group by all) select 1 / n as r from n",
        f"select nullif(b, 0) as c, a / c as r from {T}",
        f"select a / quantity as r from {T}",
        "select a / b as r from {{ ref('ods_shop_kept') }}",
        "with kept as (select * from {{ ref('dim_shop_open') }} where b > 0) select a / b as r from kept",
        "select '1/0' as r -- a / b",
        f"select a / ln(2) as r, a / (date '2024-02-01' - date '2024-01-01') as s from {T}",
        f"select case when b > 1 then a / (b - 1) end as r, if(b >= 2, a / (b - 1), 0) as s from {T}",
    ],
    "null-comparison": [
        f"select a from {T} where a is null or a is distinct from null or a = 'null'",
        f"select a from {T} where a in (select b from {U})",
        f"select a from {T} where a not in (1, 2)",
        f"select a from {T} where a not in (select b from {U} where b is not null)",
        f"select a from {U} where a not in (select id from {T})",
        f"select sum(coalesce(a, 0) + coalesce(b, 0)) as r, sum(a + 1) as s, sum(id + id) as t from {T}",
        f"select sum(a + b) as r from {T} where a is not null and b is not null",
    ],
    "column-order": [
        f"select a, b from {T} union all by name select b, a from {U}",
        f"select a, b from {T} union all select a, b from {U}",
        f"select a, b from {T} union all select id, 0 from {U}",
        f"select * from {T} union all select * from {T}",
        "{{ config(post_hook='insert into log by name select 1 as a') }} select 1 as a",
    ],
    "type-drift": [
        f"select price::numeric(10, 2) as price from {T}",
        f"select price::integer as whole_price from {T}",
    ],
    "partition-pruning": [
        f"{INCREMENTAL} select * from {DAILY} {{% if is_incremental() %}} where dt >= '2024-01-01' {{% endif %}}",
        f"{INCREMENTAL} select * from {{{{ layergate_days(ref('ods_shop_daily')) }}}}",
        f"{INCREMENTAL} select * from {T}",
        f"select * from {DAILY} where dt >= '2024-01-01' and dayofweek(dt) = 1",
    ],
    "mixed-days": [
        f"select dt, sum(a) over (partition by dt) as r from {DAYS}",
        f"with z as (select a, dt as valid_from, dt as valid_to from {DAYS}) select x.dt from {DAYS} as x join z on z.valid_from <= x.dt and x.dt < z.valid_to",
        f"select x.dt, u.b from {DAYS} as x join {U} as u on x.a = u.a",
    ],
    "large-scan": [f"select * from {DAILY} where dt > current_date - 7", f"select * from {T} cross join {U}"],
    "layer-order": [f"select * from {T}", "select * from {{ ref('dim_shop_open') }}"],
    "unparsed": [f"from {T};", f"pivot {T} on a using sum(b)", "select [x + 1 for x in [1]] as r, {'a': 1}.a as s"],
}
PAIRS = {
    "join": f"select {{0}}.a from {T} as {{0}} join {U} as u on {{1}}",
    "sum": f"select {{0}}, sum({{1}}) as total from {U} group by all",
}


def named(kind, cases):
    listed = [(name, number, sql) for name, texts in cases.items() for number, sql in enumerate(texts)]
    return [(name, f"dwd_{kind}_{name.replace('-', '')}{number}", sql) for name, number, sql in listed]


def pair(project, name, template, *values):
    sql = PAIRS[template]
    for number, value in enumerate(values):
        sql = sql.replace(f"{{{number}}}", value)
    project.model(name, sql)


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("review") / "shop")
    project.write("models/sources.yml", {"sources": [{"name": "shop", "tables": [{"name": "raw"}]}]})
    raw = "from {{ source('shop', 'raw') }}"
    columns = "id, a, b, quantity, price::decimal(10, 2) as price"
    project.model("ods_shop_t", f"select {columns} {raw}", not_null("id"), between("quantity", 1))
    project.model("ods_shop_u", f"select id, b, a, price, quantity {raw}")
    project.model("ods_shop_kept", f"select a, b {raw} where b > 0")
    project.model("ods_shop_daily", f"select dt, a {raw}", materialized="incremental")
    project.model("dim_shop_open", f"select * {raw}")
    for _, name, sql in named("fires", FIRES) + named("quiet", QUIET):
        project.model(name, f"-- a comment\n{sql}")

    pair(project, "dwd_join_first", "join", "t", "t.quantity = u.id")
    pair(project, "dwd_join_second", "join", "other", "u.id = other.quantity")
    pair(project, "dwd_join_third", "join", "t", "t.quantity = u.a")
    pair(project, "dwd_sum_first", "sum", "quantity", "price")
    pair(project, "dwd_sum_second", "sum", "quantity as q", "PRICE")
    pair(project, "dwd_sum_third", "sum", "a", "price")

    four = [not_null("x"), unique("x"), between("x", 0), rule("table_row_count_to_be_between", min_value=1)]
    project.model("app_shop_report", "select 1 as x", *four)
    project.model("app_shop_thin", "select 1 as x", *four[:3])
    project.model("app_shop_bare", "select 1 as x")
    project.model("app_shop_minor", "select 1 as x")
    project.model("app_shop_view", "select 1 as x", *four, materialized="view")
    project.model("app_shop_unread", "select 1 as x", *four, materialized="view")
    project.model("app_shop_warned", "select 1 as x", not_null("x", severity="warning"), materialized="view")
    for name, transaction in (("app_hook_after", False), ("app_hook_inside", True)):
        hook = {"sql": "update {{ this }} set x = null", "transaction": transaction}
        project.model(name, "select 1 as x", not_null("x"), post_hook=hook)
    products = {"A1": ["report", "thin", "bare", "view"], "A3": ["minor", "warned"]}
    exposures = [
        {"name": f"report_{level}", "type": "dashboard", "owner": {"name": "sales"}}
        | {"config": {"meta": {"asset_level": level}}, "depends_on": [f"ref('app_shop_{name}')" for name in names]}
        for level, names in products.items()
    ]
    project.write("models/exposures.yml", {"exposures": exposures})

    project.model("dwd_shop_middle", f"select id, a as renamed, b from {T}")
    middle = "from {{ ref('dwd_shop_middle') }}"
    project.model("dws_late_passes", f"select * {middle}", between("renamed", 0))
    project.model("dws_late_computed", f"select renamed + 1 as renamed {middle}", between("renamed", 0))
    project.model("dws_late_filtered", f"select * {middle} where b > 0", between("renamed", 0))
    project.model("dws_late_held", f"select * {middle}", not_null("id"))
    project.model("dws_late_key", f"select * {middle}", unique("b"))

    project.model("dwd_shop_complete", "select 1 as x", meta={"owner": "sales", "lifecycle": "forever"})
    project.write("models/dwd/schema.yml", {"models": [{"name": "dwd_shop_complete", "description": "One row."}]})
    project.model("dwd_Shop_upper", "select 1 as x")
    project.write("models/dws/dwd_shop_misplaced.sql", "select 1 as x")
    project.write("models/dwd_shop_loose.sql", "select 1 as x")
    project.write("models/dwd/dwd_shop_python.py", "def model(dbt, session):\n    return dbt.ref('ods_shop_t')\n")

    done = project.layergate("review", "--format", "json")
    assert done.returncode == 1
    assert not (project.root / "warehouse.duckdb").exists()
    return json.loads(done.stdout)


def of(findings, name, model):
    return [finding for finding in findings if (finding["rule"], finding["model"]) == (name, model)]


@pytest.mark.parametrize(("name", "model", "sql"), named("fires", FIRES))
def test_fires_on_the_users_line(findings, name, model, sql):
    lines = {(finding["path"], finding["line"]) for finding in of(findings, name, model)}
    is_whole_file = name == "unparsed" and "where" not in sql
    assert lines == {(f"models/dwd/{model}.sql", 1 if is_whole_file else 2)}


@pytest.mark.parametrize(("name", "model", "sql"), named("quiet", QUIET))
def test_near_miss_is_quiet(findings, name, model, sql):
    assert of(findings, name, model) + of(findings, "unparsed", model) == []


@pytest.mark.parametrize(
    ("name", "prefix", "models"),
    [
        ("repeated-computation", ("dwd_join", "dwd_sum"), {"dwd_join_second", "dwd_sum_second"}),
        ("coverage", "", {"app_shop_thin", "app_shop_bare"}),
        ("unguarded-view", "", {"app_shop_view"}),
        ("late-rule", "", {"dws_late_passes"}),
        ("naming", "", {"dwd_Shop_upper", "dwd_shop_misplaced", "dwd_shop_loose"}),
    ],
)
def test_fires_on_exactly(findings, name, prefix, models):
    assert {f["model"] for f in findings if f["rule"] == name and f["model"].startswith(prefix)} == models


@pytest.mark.parametrize("name", ["missing-description", "missing-owner", "missing-lifecycle"])
def test_what_a_model_must_declare(findings, name):
    assert of(findings, name, "dwd_shop_middle")
    assert of(findings, name, "dwd_shop_python")
    assert not of(findings, name, "dwd_shop_complete")


def test_a_late_rule_names_the_most_upstream_holder(findings):
    [finding] = of(findings, "late-rule", "dws_late_passes")
    assert "ods_shop_t.a" in finding["message"]
    assert (finding["path"], finding["line"]) == ("expectations/dws/dws_late_passes.yml", 2)


def test_severity_follows_the_level(findings):
    models = ["app_shop_report", "app_shop_minor", "app_shop_unread"]
    assert [of(findings, "missing-owner", model)[0]["severity"] for model in models] == ["error", "warning", "info"]


def test_every_rule_fires_here_and_has_a_page(findings):
    from layergate.review.reviewer import RULES

    pages = {page.stem for page in (REPOSITORY / "docs" / "review").glob("*.md")}
    assert {finding["rule"] for finding in findings} == set(RULES) == pages
