import sqlite3
from datetime import date, timedelta

import pytest
import sqlalchemy as sa
from alembic import command, config
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from layergate.errors import UserError
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Coverage, Feed, ModelResult, RuleResult, now
from layergate.ledger.tables import metadata
from layergate.project.config import Config


def test_the_migrations_build_exactly_the_tables_that_the_code_uses(tmp_path):
    with Ledger(tmp_path, Config(), "dev") as ledger, ledger.database.transaction() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "layergate_version"})
        assert compare_metadata(context, metadata) == []


def test_a_result_comes_back_whole_and_only_for_its_target(tmp_path):
    rule = RuleResult(
        "id",
        "type",
        "warning",
        False,
        "é must be",
        "s.yml:2",
        "accuracy",
        {"a": [1.5]},
        3,
        "3 of 9",
        sample=[["é"]],
        failed_days=[],
    )
    result = ModelResult(
        "model.p.m",
        "published",
        [rule],
        first_day=date(2024, 1, 1),
        stale_from=["up"],
        notes=["n"],
        days=[["2024-01-01"] * 2],
        pii=["é"],
        passed=["f00d"],
        finished_at=now(),
    )
    with Ledger(tmp_path, Config(), "dev") as dev, Ledger(tmp_path, Config(), "prod") as prod:
        dev.record(dev.start_run("id", "build", date(2024, 1, 1), []), result)
        assert (dev.latest(), prod.latest()) == ({"model.p.m": result}, {})


def test_a_newer_ledger_is_refused_and_a_password_is_never_shown(tmp_path):
    with Ledger(tmp_path, Config(), "dev") as ledger:
        ledger.start_run("id", "build", date(2024, 1, 1), [])
    with sqlite3.connect(tmp_path / ".layergate" / "ledger.db") as raw:
        raw.execute("update layergate_version set version_num = '9999'")
    with pytest.raises(UserError, match="newer layergate"):
        Ledger(tmp_path, Config(), "dev").latest()
    with pytest.raises(UserError) as raised:
        Ledger(tmp_path, Config(ledger="postgres//me:hunter2@db"), "dev")
    assert "hunter2" not in str(raised.value)


def test_coverage_and_feeds_come_back_whole_and_days_are_stored_as_spans(tmp_path):
    year = {date(2024, 1, 1) + timedelta(n) for n in range(366)}
    coverage = Coverage({date(2025, 1, 2), date(2025, 1, 4)}, {"restate": year}, {"positive": date(2024, 3, 1)}, year)
    feed = Feed("shop.orders", now(), max(year), {max(year): 2}, "every day", {date(2025, 1, 1)})
    with Ledger(tmp_path, Config(), "dev") as dev, Ledger(tmp_path, Config(), "prod") as prod:
        dev.coverage.replace({"gone": coverage}, {})
        dev.coverage.replace({"m": coverage}, {"m": ["reader"]})
        dev.feeds.replace({"m": feed})
        prod.coverage.replace({}, {})
        assert (dev.coverage.latest(), dev.coverage.readers()) == ({"m": coverage}, {"m": ["reader"]})
        assert (dev.feeds.latest(), prod.feeds.latest(), prod.coverage.latest()) == ({"m": feed}, {}, {})
        with dev.database.transaction() as db:
            assert db.scalar(sa.text("select delivered from coverage")) == '[["2024-01-01", "2024-12-31"]]'


@pytest.mark.parametrize("first_command", ["status", "docs"])
def test_a_ledger_of_the_first_revision_is_migrated_with_its_data(project, first_command):
    project.model("ods_orders", "select 1 as id")
    project.products(sales=("ods_orders", {"deadline": "09:00"}))
    (project.root / ".layergate").mkdir(exist_ok=True)
    engine, settings = sa.create_engine(f"sqlite:///{project.root}/.layergate/ledger.db"), config.Config()
    settings.set_main_option("script_location", "layergate.ledger:migrations")
    with engine.begin() as db:
        settings.attributes["connection"] = db
        command.upgrade(settings, "0001")
        moments = "'2024-03-02 02:00:00', '2024-03-02 02:01:00'"
        for statement in (
            f"insert into runs (id, target, invocation_id, command, business_day, started_at, finished_at, status, is_trial) values (1, 'dev', 'x', 'build', '2024-03-01', {moments}, 'passed', 0)",
            "insert into nodes (target, node_id, position, name, layer, level) values ('dev', 'model.shop.ods_orders', 0, 'ods_orders', 'ods', 'Ax')",
            f"insert into model_results (run_id, node_id, status, message, rows, quarantined, days, stale_from, notes, guarded, pii, is_idle, is_sample, gate_seconds, started_at, finished_at) values (1, 'model.shop.ods_orders', 'published', '', 41, 0, '[]', '[]', '[]', 0, '[]', 0, 0, 0, {moments})",
            *(
                f"insert into rule_results (model_result_id, position, id, type, severity, success, sentence, location, dimension, detail, errored, skipped, waiver, failed_days, sample) values (1, {n}, 'r{n}', 't', 'critical', 1, '', '', 'accuracy', '{detail}', 0, 0, '', '[]', '[]')"
                for n, detail in enumerate(["0 of 41 rows", "no baseline"])
            ),
        ):
            db.exec_driver_sql(statement)
    engine.dispose()

    assert project.layergate(first_command, env={"TEST_CLOCK": "2024-03-02T10:00Z"}).returncode == 0
    if first_command == "docs":
        assert "Everything is published" in project.read("target/site/index.html")
    assert [(model["rows"], model["missing"]) for model in project.results().values()] == [(41, [])]
    assert [rule["judged"] for rule in project.rules("ods_orders").values()] == [True, False]
