"""A day is redone when anything that it was built from changes: values, hooks, functions and settings."""

import pytest

from partitions.feeds import D1, D2, D3, days
from support import between

pytestmark = [pytest.mark.usefixtures("lean_dbt"), pytest.mark.engines("duckdb", "postgres")]
A = "{{ layergate_days(source('raw', 'a')) }}"
ROWS = f"select * from (values (1, 7, date '{D1}'), (2, 7, date '{D2}')) as a (k, v, dt)"
NEW_DAY = f"insert into a values (3, 7, '{D3}')"


@pytest.fixture
def shop(project):
    project.source({"name": "a"}, {"name": "erased"})
    project.rows(f"create table a as {ROWS}; create table erased (k int)")
    return project


def values(project, name):
    return [v for _, v in project.table(name, "dt, v")]


def written(project):
    return {name: result["rows"] or 0 for name, result in project.results().items()}


def test_a_sum_that_goes_from_nothing_to_minus_a_cent_is_blocked_and_reaches_its_reader(shop):
    shop.rows("alter table a alter column v type decimal(18, 2); update a set v = 0")
    shop.model("dws_sums", f"select dt, sum(v) as v from {A} as a group by dt", between("v", 0))
    shop.model("app_sums", f"select * from {days('dws_sums')} as sums")
    shop.build()
    shop.rows("update a set v = -0.01 where k = 1")
    assert "BLOCKED  dws_sums" in shop.build(passes=False)
    assert values(shop, "dws_sums") == [0, 0]

    shop.suite("dws_sums", between("v", -1))
    shop.build()
    assert [float(v) for v in values(shop, "app_sums")] == [-0.01, 0]


def test_an_empty_list_that_becomes_null_is_redone_and_released(shop, engine):
    empty = "'{}'" if engine.name == "postgres" else "[]"
    shop.rows(f"alter table a add column tags int[]; update a set tags = {empty}")
    shop.model("app_tags", f"select dt, tags from {A} as a")
    shop.products(report=["app_tags", {"release_to": ["file"]}])
    shop.build()
    shop.rows("update a set tags = null where k = 1")
    assert "Released report to file" in shop.build()
    assert shop.table("app_tags") == [(D1, None), (D2, [])]


def test_hooks_are_inputs_as_they_are_rendered(shop):
    cents = "update {{ table }} set v = v * {{ var('cents', 100) }}"
    shop.write("macros/cents.sql", f"{{% macro cents(table) %}}{cents}{{% endmacro %}}")
    shop.write(
        "macros/send.sql", "{% macro send(sql) %}{% if execute %}{% do run_query(sql) %}{% endif %}{% endmacro %}"
    )
    shop.rows("create table log (run varchar)")
    hooks = {
        "dwd_macro": "{{ cents(this) }}",
        "dwd_sent": "{{ send(cents(this)) }}",
        "dwd_erasing": "delete from {{ this }} where k in (select k from {{ source('raw', 'erased') }})",
        "dwd_logging": "insert into main.log values ('{{ invocation_id }}')",
    }
    for name, hook in hooks.items():
        shop.model(name, f"select * from {A} as a", post_hook=hook)
    shop.build()
    shop.rows(NEW_DAY)
    shop.build()
    assert values(shop, "dwd_macro") == values(shop, "dwd_sent") == [700] * 3
    assert written(shop)["dwd_logging"] == 1
    assert shop.rows("select count(*) from log") == [(2,)]

    shop.rows("insert into erased values (1)")
    shop.build()
    assert shop.table("dwd_erasing", "k") == [(2,), (3,)]
    assert [name for name, rows in written(shop).items() if rows] == ["dwd_erasing"]

    assert shop.layergate("build", "--date", D2, "-s", "dwd_macro").returncode == 0
    assert values(shop, "dwd_macro") == [700] * 3
    shop.build("--vars", "cents: 10")
    assert values(shop, "dwd_macro") == values(shop, "dwd_sent") == [70] * 3


def test_a_hook_does_not_change_a_frozen_day_again(shop):
    hook = "update {{ this }} set v = v * 100"
    shop.model("dwd_frozen", f"select * from {A} as a", post_hook=hook, meta={"restate": "none"})
    shop.build()
    shop.rows(NEW_DAY)
    assert f"has changed rows of {D1} to {D2}" in shop.build(passes=False)
    assert values(shop, "dwd_frozen") == [700, 700]

    shop.edit("models/dwd/dwd_frozen.sql", "v * 100", "v * 100 where v < 100")
    shop.build()
    assert values(shop, "dwd_frozen") == [700] * 3


def test_stored_functions_are_followed_through_their_callees_and_defaults(shop, engine):
    def define(name, arguments, body, **defaults):
        if engine.name == "duckdb":
            listed = [*arguments, *(f"{key} := {value}" for key, value in defaults.items())]
            shop.rows(f"create or replace macro {name}({', '.join(listed)}) as {body}")
        else:
            listed = [*(f"{each} int" for each in arguments), *(f"{k} int default {v}" for k, v in defaults.items())]
            shop.rows(f"create or replace function {name}({', '.join(listed)}) returns int immutable language sql as 'select {body}'")  # fmt: skip

    calls = {"dwd_callee": "gross(v)", "dwd_known_name": "safe_divide(v, 1)", "dwd_default": "padded(v)"}
    prefix = "main." if engine.name == "postgres" else ""
    for name, call in calls.items():
        shop.model(name, f"select dt, {prefix}{call} as v from {A} as a")
    define("rate", [], "1")
    define("gross", ["v"], f"v * {prefix}rate()")
    define("safe_divide", ["a", "b"], "a * b")
    define("padded", ["v"], "v + pad", pad=0)
    shop.build()
    shop.build()
    assert written(shop) == dict.fromkeys(calls, 0)

    define("rate", [], "2")
    define("safe_divide", ["a", "b"], "a * b * 2")
    define("padded", ["v"], "v + pad", pad=7)
    shop.build()
    assert {name: values(shop, name) for name in calls} == {name: [14, 14] for name in calls}


def test_only_a_model_whose_sql_differs_in_each_run_is_frozen_by_default(shop):
    models = {
        "dwd_word": "-- invocation_id\nselect dt, v * 1 as v",
        "dwd_comment": "-- {{ invocation_id }} at {{ run_started_at }}\nselect dt, v * 1 as v",
        "dwd_run": "select dt, v * 1 as v, '{{ local_md5(invocation_id) }}' as run",
        "dwd_year": "{% set clock = modules.datetime.date %}\nselect dt, v * 1 as v, {{ clock.today().year }} as y",
    }
    for name, sql in models.items():
        shop.model(name, f"{sql} from {A} as a")
    shop.build()
    for name in models:
        shop.edit(f"models/dwd/{name}.sql", "v * 1", "v * 2")
    shop.build()
    assert [values(shop, name) for name in models] == [[14, 14], [14, 14], [7, 7], [7, 7]]


def test_another_time_zone_redoes_what_is_computed_in_it_and_unfreezes_nothing(shop, engine):
    shop.rows("alter table a add column moment timestamptz; update a set moment = '2024-03-01 12:00:00+00'")
    shop.model("dwd_hours", f"select dt, extract(hour from moment) as v from {A} as a")
    shop.model("dwd_passed_on", f"select * from {A} as a")
    shop.model("dwd_frozen", f"select dt, v * 1 as v, moment from {A} as a", meta={"restate": "none"})

    def build(zone):
        if engine.name == "duckdb":
            shop.set_target("dev", shop.target("dev") | {"settings": {"TimeZone": zone}})
        shop.build(env={"PGTZ": zone})

    build("UTC")
    shop.edit("models/dwd/dwd_frozen.sql", "v * 1", "v * 2")
    build("Europe/Berlin")
    assert (values(shop, "dwd_hours"), values(shop, "dwd_frozen")) == ([13, 13], [7, 7])
    assert written(shop) == {"dwd_hours": 2, "dwd_passed_on": 0, "dwd_frozen": 0}


@pytest.mark.engines("postgres")
def test_a_float_is_seen_to_change_where_the_server_rounds_it_for_display(shop):
    shop.rows("alter table a alter column v type real; update a set v = 12345.61")
    shop.rows(f"alter database {shop.database} set extra_float_digits = 0")
    shop.model("dwd_floats", f"select * from {A} as a")
    shop.build()
    shop.rows("update a set v = 12345.64 where k = 1")
    shop.build()
    assert shop.rows("select k from dwd_floats where v > 12345.62") == [(1,)]


def test_a_row_that_enters_a_source_between_its_checksum_and_the_select_goes_when_it_is_deleted(shop):
    """A view hides from the analysis that the hook writes to the model's input."""
    shop.rows("alter table a rename to stored; create view a as select * from stored")
    hook = f"insert into main.stored select 9, 9, date '{D2}' where {{{{ var('late', false) }}}}"
    shop.model("dwd_rows", f"select * from {A} as a", pre_hook=hook)
    shop.build("--vars", "late: true")
    assert (9,) in shop.table("dwd_rows", "k")
    shop.rows("delete from stored where k = 9")
    shop.build()
    assert shop.table("dwd_rows", "k") == [(1,), (2,)]


def test_redoing_every_day_keeps_what_was_added_to_the_table(shop, engine):
    shop.rows("insert into erased values (1)")
    shop.model(
        "dwd_joined", f"select dt, (v * e.k)::varchar as v from {A} as a, {{{{ source('raw', 'erased') }}}} as e"
    )
    shop.build()
    shop.rows("create index by_day on dwd_joined (dt)")
    listing = "select index_name from duckdb_indexes()"
    if engine.name == "postgres":
        shop.rows("alter table dwd_joined enable row level security; create policy own on dwd_joined using (true)")
        shop.rows("alter table dwd_joined replica identity full; create publication feed for table dwd_joined")
        listing = """select indexname::text from pg_indexes where tablename = 'dwd_joined' union all select policyname from pg_policies
            union all select pubname from pg_publication_tables union all select relname from pg_class where relrowsecurity"""
    before = shop.rows(listing)
    assert len(before) == (4 if engine.name == "postgres" else 1)

    shop.rows("update erased set k = 2")
    shop.build()
    assert (values(shop, "dwd_joined"), shop.rows(listing)) == (["14", "14"], before)

    shop.edit("models/dwd/dwd_joined.sql", "(v * e.k)::varchar as v", "dt + 1 as v, 1 as n")
    shop.build()
    assert shop.table("dwd_joined") == [(D1, D2, 1), (D2, D3, 1)]
    assert shop.rows(listing) == before


def test_a_new_column_takes_its_place_when_every_day_is_redone(shop):
    shop.model("dwd_rows", f"select dt, v from {A} as a")
    shop.build()
    shop.model("dwd_rows", f"select k, dt, k + 1 as n, v from {A} as a")
    shop.build()
    assert shop.table("dwd_rows") == [(1, D1, 2, 7), (2, D2, 3, 7)]


def test_a_hook_that_looks_at_its_table_first_depends_on_what_else_it_reads(shop):
    erasing = """{% macro erasing() %}{% if execute %}
        {% set listed = ' from ' ~ this ~ ' where k in (select k from main.erased)' %}
        {% if run_query('select count(*)' ~ listed)[0][0] %}delete {{ listed }}{% endif %}
    {% endif %}{% endmacro %}"""
    shop.write("macros/erasing.sql", erasing)
    shop.model("dwd_rows", f"select * from {A} as a", post_hook="{{ erasing() }}")
    shop.rows("insert into erased values (1)")
    shop.build()
    shop.build()
    assert shop.table("dwd_rows", "k") == [(2,)]
    shop.rows("delete from erased")
    shop.build()
    assert shop.table("dwd_rows", "k") == [(1,), (2,)]
