"""A full export that deletes most of a table blocks, until it is repaired or waived."""

import re
import shlex

import pytest

from partitions.feeds import D1, D2, D3, D4, OPEN, land

pytestmark = [pytest.mark.usefixtures("lean_dbt"), pytest.mark.loads]


class Exports:
    """Current rows and a zipper of a source whose deliveries are the whole table."""

    def __init__(self, project, engine, **files):
        self.project, self._engine, self._days = project, engine, {}
        files = {"folder": "landing/people", "format": "csv", "snapshot": True} | files
        columns = [{"name": "id", "data_type": "bigint"}, {"name": "op", "data_type": "varchar"}]
        project.source({"name": "people", "config": {"meta": {"files": files}}, "columns": columns})
        project.model("buffer_people", "select * from {{ layergate_files(source('raw', 'people')) }}")
        arguments = """ref('buffer_people'), key=['id'], is_delete="op = 'D'" """
        project.model("ods_people", f"{{{{ layergate_current_rows({arguments}) }}}}")
        project.model("dwd_people", f"{{{{ layergate_zipper({arguments}) }}}}")

    def deliver(self, day, ids, deleted=()):
        self._days[day] = rows = [*((i, "U") for i in ids), *((i, "D") for i in deleted)]
        if self._engine.reads_files:
            land(self.project, "people", day, " / ".join(["id,op", *(f"{i},{op}" for i, op in rows)]))
        else:
            values = ", ".join(f"({i}, '{op}', date '{d}')" for d, rows in self._days.items() for i, op in rows)
            self.project.rows("drop table if exists people")
            self.project.rows(
                "create table people as select cast(id as bigint) as id, cast(op as varchar) as op, dt, 1 as _seq "
                f"from (values {values}) as t (id, op, dt)"
            )

    def ids(self):
        return [key for (key,) in self.project.table("ods_people", "id")]

    def versions(self):
        return self.project.table("dwd_people", "id, valid_from, valid_to")


@pytest.fixture
def people(project, engine):
    return Exports(project, engine)


def test_an_export_that_failed_blocks_until_it_is_waived(people, engine):
    project, left = people.project, [] if engine.reads_files else [0]  # a source table has no day without rows
    people.deliver(D1, range(50))
    project.build()
    people.deliver(D2, left)
    output = project.build(passes=False)
    assert f"{50 - len(left)} of 50 keys are missing on 2024-03-02" in output
    assert (people.ids(), people.versions()) == (list(range(50)), [(i, D1, OPEN) for i in range(50)])

    [command] = set(re.findall(r"layergate (waive .*)", output))
    assert command == "waive ods_people mass_delete --date 2024-03-02 --reason WHY"
    assert project.layergate(*shlex.split(command)).returncode == 0
    assert "1 waived" in project.build()
    assert (people.ids(), people.versions()) == (left, [(i, D1, OPEN if i in left else D2) for i in range(50)])

    assert project.layergate(*shlex.split(command)[:5], "--revoke").returncode == 0
    assert "BLOCKED  ods_people, 2024-03-02" in project.build(passes=False)


@pytest.mark.engines("duckdb", "postgres")
def test_a_later_export_with_the_keys_ends_the_block_and_leaves_no_gap(people):
    project = people.project
    people.deliver(D1, range(50))
    people.deliver(D2, range(10))
    people.deliver(D3, range(5))
    assert "40 of 50 keys are missing on 2024-03-02" in project.build(passes=False)
    assert people.versions() is None

    people.deliver(D4, range(48))
    assert "the deletes of those that are back by 2024-03-04 are set aside" in project.build()
    assert people.versions() == [(i, D1, OPEN if i < 48 else D2) for i in range(50)]
    assert project.table("ods_people", "id, dt") == [(i, D1) for i in range(48)]

    people.deliver(D4, range(49))
    project.build()
    assert people.versions() == [(i, D1, OPEN if i < 49 else D2) for i in range(50)]
    assert project.table("ods_people", "id, dt") == [(i, D1) for i in range(49)]


@pytest.mark.engines("duckdb")
def test_logged_deletes_are_exempt(people):
    people.deliver(D1, range(50))
    people.deliver(D2, range(5), deleted=range(5, 45))
    people.project.build()
    assert people.ids() == list(range(5))


@pytest.mark.engines("duckdb", "postgres")
def test_the_only_export_is_judged_when_it_is_delivered_again(people):
    people.deliver(D1, range(50))
    people.project.build()
    people.deliver(D1, range(3))
    assert "47 of 50 keys are missing on 2024-03-01" in people.project.build(passes=False)
    assert people.ids() == list(range(50))
    people.deliver(D1, range(30))
    people.project.build()
    assert people.ids() == list(range(30))
