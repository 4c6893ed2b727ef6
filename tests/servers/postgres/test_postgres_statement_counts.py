"""How many statements a build sends. On a cloud warehouse each one costs time and money."""

import json
import shutil

from layergate.warehouse.statements import statements
from support import Project, between, given, not_null

CONTROL = ("begin", "commit", "rollback", "savepoint", "release", "set", "declare", "close")


def sent_by_a_build(project):
    """Without transaction control, which includes saving the settings with a savepoint.

    Statements that travel together count one by one.
    """
    file = project.root / "sent.jsonl"
    file.unlink(missing_ok=True)
    project.build(env={"TEST_IMPORT": "counting", "TEST_SENT": str(file)})
    trips = (statements(json.loads(line), "postgres") for line in file.read_text().splitlines())
    sent = (each for trip in trips if not trip[0].starts_with("savepoint") for each in trip)
    return [" ".join(each.sql.split()) for each in sent if not each.starts_with(*CONTROL)]


def test_tested_tables_take_no_more_statements_than_in_plain_dbt(engine, project, tmp_path):
    names = [f"dwd_{n}" for n in range(10)]
    tests = ["not_null", "unique", {"accepted_values": given(values=[1, 2])}]
    for name in names:
        project.model(name, "select 1 as id")
    project.write("models/schema.yml", {"models": [{"name": n, "columns": [{"name": "id", "data_tests": tests}]} for n in names]})  # fmt: skip
    plain = engine.project(Project(shutil.copytree(project.root, tmp_path / "plain" / "shop")))
    (plain.root / "layergate.yml").unlink()
    plain.edit("dbt_project.yml", "{{ layergate_required() }}", "")
    gated = project
    for each in (gated, plain):
        each.build()
    ours, dbts = sent_by_a_build(gated), sent_by_a_build(plain)
    assert len(ours) <= len(dbts), "\n".join([f"{len(ours)} against {len(dbts)}", *ours])


def test_a_model_that_is_loaded_by_day_takes_4_statements_for_nothing_new_and_20_for_a_day(engine, project):
    project.source({"name": "input"})
    project.rows("create table input as select 1 as id, date '2024-03-01' as dt")
    for n in range(12):
        parent = f"ref('dwd_{n - 1}')" if n else "source('raw', 'input')"
        project.model(f"dwd_{n}", f"select id + 1 as id, dt from {{{{ layergate_days({parent}) }}}} as days", not_null("id"), between("id", 0))  # fmt: skip
    project.build()
    idle = sent_by_a_build(project)
    project.rows("insert into input values (2, '2024-03-02')")
    busy = sent_by_a_build(project)
    assert len(idle) <= 4 * 12, "\n".join([str(len(idle)), *idle])
    assert len(busy) <= 20 * 12, "\n".join([str(len(busy)), *busy])
