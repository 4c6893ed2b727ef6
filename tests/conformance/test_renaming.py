"""A model with `renamed_from` takes over what its old name had. Without it, a rename that loses history is refused."""

import pytest

from partitions.feeds import D1, D2, D3, days, land
from support import between, rule

pytestmark = [pytest.mark.usefixtures("lean_dbt"), pytest.mark.loads]
SETS_ASIDE = between("n", 0, mostly=0.5, meta={"quarantine": True})
STEADY = rule("metric_change_to_be_within", max_drop=0.3, days_ago=1)


class Shop:
    """A buffer, a table by day with a quarantine, and a reader whose days a change of SQL leaves frozen."""

    def __init__(self, project, engine):
        self.project, self._engine = project, engine
        columns = [{"name": name, "data_type": "bigint"} for name in ("id", "n")]
        files = {"folder": "landing/orders", "format": "csv"}
        project.source({"name": "orders", "config": {"meta": {"files": files}}, "columns": columns})
        if not engine.reads_files:
            project.rows("create table orders (id bigint, n bigint, dt date)")

    def models(self, buffer, ods, *, factor=1, buffer_config=None, **ods_meta):
        for file in [*self.project.root.glob("models/*/*.sql"), *self.project.root.glob("expectations/*/*.yml")]:
            file.unlink()
        files = "select * from {{ layergate_files(source('raw', 'orders')) }}"
        self.project.model(buffer, files, **(buffer_config or {}))
        self.project.model(ods, f"select id, n, dt from {days(buffer)} as b", SETS_ASIDE, STEADY, meta=ods_meta)
        total = f"select dt, sum(n) * {factor} as n from {days(ods)} as o group by dt"
        self.project.model("dws_total", total, meta={"restate": "none"})

    def deliver(self, day, *numbers):
        if self._engine.reads_files:
            land(self.project, "orders", day, " / ".join(["id,n", *(f"{i},{n}" for i, n in enumerate(numbers))]))
        else:
            self.project.rows(
                "insert into orders values " + ", ".join(f"({i}, {n}, date '{day}')" for i, n in enumerate(numbers))
            )

    def archive(self, day):
        if self._engine.reads_files:
            (self.project.root / f"landing/orders/{day}.csv").unlink()
        else:
            self.project.delete("orders", f"dt = date '{day}'")

    def totals(self):
        return self.project.table("dws_total", "dt, n")


@pytest.fixture
def shop(project, engine):
    """Two days are built, and the first one's file is archived."""
    shop = Shop(project, engine)
    shop.models("buffer_old", "ods_old")
    shop.deliver(D1, 1, 2, -1)
    shop.deliver(D2, 4, 5)
    project.build()
    shop.archive(D1)
    return shop


def test_a_renamed_buffer_is_refused_until_it_says_so_and_then_keeps_everything(shop):
    project = shop.project
    waiver = ["ods_old", "expect_metric_change_to_be_within", "--date", str(D3), "--reason", "Closed"]
    assert project.layergate("waive", *waiver).returncode == 0
    shop.models("buffer_new", "ods_old")
    output = project.build(passes=False)
    assert "cannot build 2024-03-01" in output
    assert ("`meta: {renamed_from: buffer_old}`" in output, "--accept-loss -s buffer_new+" in output) == (True, True)
    assert shop.totals() == [(D1, 3), (D2, 9)]

    shop.models("buffer_new", "ods_new", buffer_config={"meta": {"renamed_from": "buffer_old"}}, renamed_from="ods_old")
    assert project.build().count("nothing new") == 3
    assert project.table("ods_new", "n, dt") == [(1, D1), (2, D1), (4, D2), (5, D2)]
    assert project.table("main_audit.ods_new__quarantine", "n") == [(-1,)]
    assert [project.table(name) for name in ("buffer_old", "ods_old", "main_audit.ods_old__quarantine")] == [None] * 3

    shop.deliver(D3, 7)  # a drop against the old name's history, which the old name's waiver lets through
    assert "1 waived" in project.build()
    assert shop.totals() == [(D1, 3), (D2, 9), (D3, 7)]


def test_a_reader_that_is_built_only_after_two_renames_and_a_new_schema_redoes_nothing(shop):
    project = shop.project
    shop.models("buffer_old", "ods_mid", renamed_from="ods_old")
    project.build("-s", "ods_mid")
    moved = {"schema": "landed", "meta": {"renamed_from": "buffer_old"}}
    shop.models("buffer_old", "ods_new", buffer_config=moved, renamed_from="ods_mid")
    project.build("--exclude", "dws_total")
    shop.models("buffer_old", "ods_new", buffer_config={"schema": "landed"})
    assert project.build().count("nothing new") == 3
    assert project.table("main_landed.buffer_old", "n") == [(-1,), (1,), (2,), (4,), (5,)]
    assert shop.totals() == [(D1, 3), (D2, 9)]
    assert "frozen" not in project.layergate("status", "dws_total").stdout.lower()


@pytest.mark.engines("duckdb")
def test_expired_and_frozen_days_stay(shop):
    project = shop.project
    shop.models("buffer_old", "ods_old", factor=10, buffer_config={"meta": {"lifecycle": "1d"}})
    project.build()
    assert project.layergate("expire").returncode == 0
    shop.models("buffer_old", "ods_new", factor=10)
    assert "`meta: {renamed_from: ods_old}`" in project.build(passes=False)

    renamed = {"meta": {"renamed_from": "buffer_old"}}
    shop.models("buffer_new", "ods_new", factor=10, buffer_config=renamed, renamed_from="ods_old")
    shop.deliver(D1, 1, 2, -1)
    assert project.build().count("nothing new") == 3
    assert project.table("buffer_new", "n") == [(4,), (5,)]
    assert project.table("ods_new", "n") == [(1,), (2,), (4,), (5,)]
    assert shop.totals() == [(D1, 3), (D2, 9)]


@pytest.mark.engines("duckdb")
def test_starting_afresh_on_purpose(shop):
    shop.models("buffer_old", "ods_old", buffer_config={"alias": "landed"})
    assert "`meta: {renamed_from: buffer_old}`" in shop.project.build(passes=False)
    assert shop.project.layergate("build", "--accept-loss", "-s", "buffer_old+").returncode == 0
    assert shop.totals() == [(D2, 9)]


@pytest.mark.engines("duckdb")
def test_an_ambiguous_rename_moves_nothing(project):
    def refusal():
        done = project.dbt("build")
        assert (done.returncode != 0, project.table("dim_old")) == (True, [(1,)])
        return done.output

    project.rows("create table dim_old as select 1 as id; create table dim_new as select 2 as id")
    for name in ("dim_new", "dim_other"):
        project.model(name, "select 3 as id", meta={"renamed_from": "dim_old"})
    assert "dim_new has `renamed_from: dim_old`, but so has dim_other" in refusal()
    project.model("dim_other", "select 3 as id")
    assert "both main.dim_old and main.dim_new exist" in refusal()
    project.model("dim_old", "select 3 as id")
    assert "dim_old is still in the project" in refusal()
