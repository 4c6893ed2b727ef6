"""dbt selects, defers, counts and reports a suite as it does a test."""

import shutil

from support import Project, between, not_null, rule, run


def test_a_changed_suite_is_selected_by_state_and_run_by_dbt_test(project):
    project.model("dwd_orders", "select 5 as amount", between("amount", 0))
    project.model("dwd_other", "select 5 as amount", between("amount", 0))
    project.build()
    shutil.copytree(project.root / "target", project.root / "state")
    assert "Nothing to do" in project.build("-s", "state:modified+", "--state", "state")

    project.suite("dwd_orders", between("amount", 6))
    output = project.build("-s", "state:modified+", "--state", "state", passes=False)
    assert "amount must be at least 6" in output
    assert "dwd_other" not in output
    done = project.dbt("test")
    assert (done.returncode, "PASS=2 WARN=0 ERROR=1" in done.output) == (1, True)
    assert project.layergate("status", "dwd_orders").returncode == 1
    assert project.layergate("status", "dwd_other").returncode == 0

    project.suite("dwd_orders", between("amount", 4))
    project.build()
    assert project.layergate("status").returncode == 0


def test_a_warning_counts_as_one_and_fails_under_warn_error(project):
    project.model("dwd_orders", "select null::int as id", not_null("id", severity="warning"))
    assert "WARN=1 ERROR=0" in project.build()
    project.build("--warn-error", passes=False)


def test_a_rule_that_reads_another_model_reads_what_ref_reads(project):
    outputs = "dev: {type: duckdb, path: warehouse.duckdb}, ci: {type: duckdb, path: warehouse.duckdb, schema: ci}"
    project.write("profiles.yml", f"shop: {{target: dev, outputs: {{{outputs}}}}}")
    project.model("dim_customers", "select 1 as id")
    known = rule("column_values_to_exist_in", column="id", model="dim_customers")
    project.model("dwd_orders", "-- depends_on: {{ ref('dim_customers') }}\nselect 1 as id", known)
    project.build()
    shutil.copytree(project.root / "target", project.root / "state")
    deferring = ["-t", "ci", "-s", "dwd_orders", "--defer", "--state", "state"]

    project.build(*deferring)
    project.rows("create table ci.dim_customers as select 2 as id")
    assert "1 of 1 row" in project.build(*deferring, passes=False)
    project.build(*deferring, "--favor-state")


def test_a_packages_suites_apply_also_in_a_project_that_is_not_adopted(project, tmp_path):
    project.model("dwd_orders", "select -1 as amount", between("amount", 0))
    outer = Project(tmp_path / "outer")
    outer.write("dbt_project.yml", {"name": "outer", "profile": "shop"})
    outer.write("profiles.yml", project.read("profiles.yml"))
    outer.write("packages.yml", {"packages": [{"local": "../shop"}]})
    assert outer.dbt("deps").returncode == 0

    assert "dbt_packages/shop/expectations/dwd/dwd_orders.yml" in outer.build(passes=False)
    assert outer.table("dwd_orders") is None

    assert run("layergate", "init", cwd=outer.root).returncode == 0
    outer.suite("dwd_orders", between("amount", -5))  # which replaces the package's rule of that id
    outer.build()
    assert outer.table("dwd_orders") == [(-1,)]
