"""Loaded models beside dbt's own features: is_incremental, hooks, contracts and compiled SQL."""

from datetime import date

from partitions.feeds import buffer, land

D1, D2, D3 = (date(2024, 3, day) for day in (1, 2, 3))
SALES = "{{ layergate_days(ref('sales')) }}"


def test_is_incremental_hooks_and_contracts_give_what_a_build_from_scratch_would(project):
    newer = "{% if is_incremental() %} where dt > (select max(dt) from {{ this }}) {% endif %}"
    project.write("seeds/sales.csv", "dt,n\n2024-03-01,1\n2024-03-02,2\n")
    project.write("seeds/rates.csv", "rate\n2\n")
    project.model("dwd_newer", f"select * from {SALES} {newer}")
    rated = f"select dt, n * getvariable('rate') as n from {SALES}"
    project.model("dwd_variable", rated, pre_hook="set variable rate = {{ var('rate', 2) }}")
    project.model("dwd_looked_up", rated, pre_hook="set variable rate = (from {{ ref('rates') }})")
    project.model("dwd_scaled", f"select * from {SALES}", post_hook="update {{ this }} set n = n * 100")
    project.model("dwd_contract", f"select * from {SALES}")
    columns = [{"name": "dt", "data_type": "date"}, {"name": "n", "data_type": "integer"}]
    contract = {"name": "dwd_contract", "config": {"contract": {"enforced": True}}, "columns": columns}
    project.write("models/schema.yml", {"models": [contract]})
    project.build()
    project.build()
    assert project.table("dwd_scaled") == [(D1, 100), (D2, 200)]

    project.write("seeds/sales.csv", "dt,n\n2024-03-01,5\n2024-03-02,2\n2024-03-03,3\n")
    project.write("seeds/rates.csv", "rate\n3\n")
    project.build("--vars", "rate: 3")
    factors = {"dwd_newer": 1, "dwd_contract": 1, "dwd_variable": 3, "dwd_looked_up": 3, "dwd_scaled": 100}
    for name, factor in factors.items():
        assert project.table(name) == [(D1, 5 * factor), (D2, 2 * factor), (D3, 3 * factor)], name


def test_the_compiled_sql_of_every_macro_runs_by_itself_and_gives_the_table(project):
    for day, rows in ((D1, "1,1\n2,2\n"), (D2, "1,1\n2,5\n"), (D3, "1,7\n")):
        project.land(f"stock/{day}.csv", f"id,n\n{rows}")
    project.new("stock", "--key", "id", "--history", "--snapshot")
    macros = {
        "dws_mirror": "layergate_mirror(ref('dwd_shop_stock_zip'), every='day')",
        "dws_rolling": "layergate_rolling(ref('buffer_shop_stock'), sums='n', distincts='id', windows=[2])",
        "dws_breakdown": "layergate_breakdown(ref('buffer_shop_stock'), by='id', measures={'n': 'sum(n)'})",
    }
    for name, call in macros.items():
        project.model(name, f"{{{{ {call} }}}}")
    project.build()
    assert project.table("ods_shop_stock") == [(1, 7, D3, D1)]
    for name in [*macros, "ods_shop_stock", "dwd_shop_stock_zip"]:
        [file] = (project.root / "target/compiled").rglob(f"{name}.sql")
        assert project.rows(f"from (\n{file.read_text()}\n) order by all") == project.table(name), name


def test_a_change_of_columns_fails_a_model_that_asks_for_that(project):
    project.write("seeds/sales.csv", "dt,n\n2024-03-01,1\n")
    project.model("dwd_in_sql", f"select dt, n from {SALES}", on_schema_change="fail")
    project.model("dwd_in_yaml", f"select dt, n from {SALES}")
    project.model("dwd_free", f"select dt, n from {SALES}", on_schema_change="ignore")
    project.write("models/schema.yml", {"models": [{"name": "dwd_in_yaml", "config": {"on_schema_change": "fail"}}]})
    project.build()
    names = ("dwd_in_sql", "dwd_in_yaml", "dwd_free")
    for name in names:
        project.edit(f"models/dwd/{name}.sql", "dt, n", "dt")
    assert "It has `on_schema_change: fail`, and its columns have changed: dropped n." in project.build(passes=False)
    assert [project.table(name) for name in names] == [[(D1, 1)], [(D1, 1)], [(D1,)]]
    project.build("--full-refresh")
    assert [project.table(name) for name in names] == [[(D1,)]] * 3


def test_a_buffer_may_hold_sql_that_the_proof_does_not_take(project):
    buffer(project, "orders", id="bigint", name="varchar")
    project.edit("models/buffer/buffer_orders.sql", "select *", "select id, upper(columns('name')), dt")
    first = land(project, "orders", D1, "id,name / 1,a")
    project.build()
    first.unlink()
    land(project, "orders", D2, "id,name / 2,b")
    project.build()
    assert project.table("buffer_orders") == [(1, "A", D1), (2, "B", D2)]
