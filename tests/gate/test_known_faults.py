"""Faults that users of similar tools have met, each with the input that showed it, through a real build.

The others are tested where they belong: a NULL or repeated key and microbatches in test_ways_in.py, kills and rival
processes in test_processes.py, and missing, late and corrected days in days/test_catching_up.py.
"""

import pytest

from support import Project, between, rule

MANY = 30_000
FILES = {  # the files of the second day, and what the build must say
    "extra_field": ({"csv": "id,qty\n1,5\n2,6,x\n3,7,y\n"}, "line 3: This line has 3 fields"),
    "stray_line": ({"csv": "id,qty\n1,5\noops\n2,6\n"}, "line 3: This line has 1 field"),
    "late_fraction": ({"csv": "id,qty\n" + "1,1\n" * MANY + "2,2.6\n"}, f"line {MANY + 2}: qty = 2.6 does not fit"),
    "late_fraction_json": ({"jsonl": '{"id": 1, "qty": 1}\n' * MANY + '{"id": 2, "qty": 2.6}\n'}, f"line {MANY + 1}: qty = 2.6 does not fit"),
    "renamed": ({"csv": "id,quantity\n2,6\n"}, "2024-01-02.csv, line 1: The column `qty` is missing"),
    "cut": ({"csv": "id,qty\n1,5\n2"}, "looks truncated"),
}  # fmt: skip
FIRST_DAY = {"csv": "id,qty\n1,5\n", "jsonl": '{"id": 1, "qty": 5}\n'}


def counted(*counts):
    days = ", ".join(f"(date '2024-01-0{day}', {n})" for day, n in enumerate(counts, start=1))
    return f"select dt, unnest(range(n)) as id from (values {days}) t(dt, n)"


DROP = rule("metric_change_to_be_within", max_drop=0.99)
RULES = {  # the rule, the rows, and what the build must say
    "pair": (rule("column_pair_values_a_to_be_greater_than_b", column_A="a", column_B="b"), "from (values (5, 1), (null, 1)) t(a, b)", "1 of 2 rows"),
    "own_baseline": (rule("metric_change_to_be_within", moving_average=3, max_rise=0.25), counted(100, 101, 99, 130), "130 against 100, from the mean of 3 days"),
    "no_rows": (DROP, counted(10, 200, 20, 180, 0, 150), "0 against 180, from 2024-01-04"),
    "no_column": (rule("column_values_to_be_of_type", column="nope", type_="integer"), "select 1 as id", "There is no column `nope`"),
    "never_fresh": (rule("data_to_be_fresh", column="at", within="1d", meta={"position": "before_publish"}), "select now() as \"at\" where false", "it has no value"),
}  # fmt: skip


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("known") / "shop")
    for name, (files, _) in (FILES | {"reordered": ({"csv": "qty,id,tip\n6,2,4\n"}, "")}).items():
        [(kind, content)] = files.items()
        project.land(f"{name}/2024-01-01.{kind}", FIRST_DAY[kind])
        project.new(name)
        project.land(f"{name}/2024-01-02.{kind}", content)
    for name, (one, sql, _) in RULES.items():
        project.model(f"dwd_{name}", sql, one)
    project.model("dwd_warned", "select -1 as n", between("n", 0, severity="warning"))
    project.build(passes=False)
    return project, project.results()


@pytest.mark.parametrize("name", [*FILES, *RULES])
def test_it_blocks_and_says_why(built, name):
    project, results = built
    model, said = (f"buffer_shop_{name}", FILES[name][1]) if name in FILES else (f"dwd_{name}", RULES[name][2])
    assert (results[model]["status"], project.table(model)) == ("blocked", None)
    assert said in " ".join(results[model]["message"].split())


def test_columns_are_matched_by_name_and_a_warning_publishes(built):
    project, results = built
    assert project.table("ods_shop_reordered", "id, qty") == [(1, 5), (2, 6)]
    assert "The column `tip`" in results["buffer_shop_reordered"]["notes"][0]
    assert (project.table("dwd_warned"), results["dwd_warned"]["rules"][0]["success"]) == ([(-1,)], False)
