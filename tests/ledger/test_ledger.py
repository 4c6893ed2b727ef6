import sqlite3
from datetime import date

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from layergate.errors import UserError
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import ModelResult, RuleResult, now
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
