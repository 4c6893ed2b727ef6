"""Which columns are withheld, decided in process. For random SQL, DuckDB says where the values really go."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from shapes import MARKER, Shapes

from layergate.lineage.privacy import Privacy
from layergate.project.config import Config
from layergate.project.graph import Project
from layergate.project.nodes import ColumnDoc, Node, Relation
from layergate.project.pii import Withheld

SEEDS = int(os.environ.get("PII_SEEDS", 4))


def node(name, code="", parents=(), kind="model", pii=(), **more):
    columns = tuple(ColumnDoc(column, pii=True) for column in pii)
    made = Node(name, name, kind, "", "dwd", "table", Relation(None, "main", name), tuple(parents), columns=columns)
    return replace(made, code=code, **more)


def privacy(*nodes):
    project = Project("p", Path(), Config(), {node.id: node for node in nodes})
    return Privacy(project, lambda node: node.code, lambda node: node.code)


PEOPLE = node("people", kind="source", pii=["email"])
MEMBERS = node("members", kind="seed", pii=["email"], all_columns=("id", "email", "city", "note"))
TOWNS = node("towns", kind="source")
INPUTS = [PEOPLE, MEMBERS, TOWNS]


def withheld_by(sql, **more):
    child = node("child", sql, [each.id for each in INPUTS], **more)
    return privacy(*INPUTS, child).withheld(child)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_column_that_holds_the_marker_is_shown(seed):
    shapes, nodes, leaks = Shapes(seed), list(INPUTS), []
    for number in range(100):
        start = shapes.random.choice([PEOPLE, MEMBERS, *nodes[3:][-2:]])
        name = f"m{number}"
        nodes.append(node(name, shapes.model(name, start.name), {start.id, *(each.id for each in INPUTS)}))
    judge, hidden, shown = privacy(*nodes), 0, 0
    for model in nodes[3:]:
        withheld, marked = judge.withheld(model), shapes.marked_columns(model.name)
        stored, columns = Withheld.of(withheld.listed), shapes.columns(model.name)
        leaks += [(model.name, name, model.code) for name in marked if name not in withheld or name not in stored]
        if MARKER in str(columns).lower() and not withheld.everything:
            leaks.append((model.name, "a column's name", model.code))
        hidden, shown = hidden + len(marked), shown + sum(name not in withheld for name in columns)
    assert leaks == []
    assert min(hidden, shown) > 20  # so that neither hiding everything nor losing the marker passes


@pytest.mark.parametrize(
    ("sql", "hidden", "shown"),
    [
        ("select * from people", "email", "id city"),
        ("select * from members", "email unknown", "id city"),
        ("select * from people a join people b using (id)", "email email_1", "id city city_1"),
        ("select * from members a join members b using (id)", "email email_1", "id city city_1"),
        ("select id, unnest([email]) from members", "unnest(main.list_value(email))", "id"),
        ("select * from members, unnest([email])", "unnest", "id city"),
        ("select * from members, (values (email))", "col0", "id city"),
        ("select id, s.* from (select id, {'a': email} as s from people)", "a", "id"),
        ("select *, upper(email) as shout, id + 1 as n from people", "email shout", "n city"),
        ("select t.city, p.id from people p left join towns t on t.x = p.email", "", "city id"),
        ("select city, count(*) as n from people where email like 'a%' group by 1", "", "city n"),
        ("select * from people union all select * from people", "email", "id city"),
        ("select * from people union all select * from members", "email city", ""),
        ("select id, email.upper() as x from people", "x", "id"),
        ("select p.id, f.x from people p, read_csv('f.csv') f", "x", "id"),
        ("select p.id, t.n from people p, (pivot towns on city using count(*)) t", "", "id n"),
        ("select c.a as b, c.b as c, email as a, p.id from people p, child c", "a b c", "id"),
    ],
)
def test_what_is_hidden_and_what_is_still_shown(sql, hidden, shown):
    withheld = withheld_by(sql)
    assert [name for name in f"{hidden} {shown}".split() if name in withheld] == hidden.split()


def test_a_table_that_is_read_by_its_name_passes_its_marks_on():
    child = node("child", "select id, email as contact from main.people")
    withheld = privacy(PEOPLE, child).withheld(child)
    assert ("contact" in withheld, "id" in withheld) == (True, False)


def test_a_column_that_may_be_pii_is_hidden_but_not_called_pii():
    withheld = withheld_by("select id, city as dt, note, email from members union all select * from people")
    assert ("dt" in withheld, withheld.names) == (True, {"email"})


def test_a_test_s_rows_are_traced_through_its_own_sql():
    judge, candidate = privacy(*INPUTS), replace(PEOPLE, relation=Relation(None, "main", "people__candidate"))
    sql = "select {} as unique_field, count(*) as n_records from main.people__candidate group by 1"
    of_email, of_city = (judge.withheld_in(sql.format(name), [candidate]) for name in ("email", "city"))
    assert ["unique_field" in of_email, "n_records" in of_email, "unique_field" in of_city] == [True, False, False]
    assert not judge.withheld_in("not even SQL", [TOWNS])


def test_lists_that_0_2_0_stored_keep_their_meaning():
    stored, now = Withheld.of(["contact", "email"]), withheld_by("select id, 'x' as contact from people")
    assert [name in stored for name in ("Contact", "email", "id")] == [True, True, False]
    assert [name in stored | now for name in ("contact", "id", "unknown")] == [True, False, True]
    assert (Withheld.of(["*"]).everything, Withheld.of(["*"]).listed, bool(Withheld.of([]))) == (True, ["*"], False)


def test_a_column_that_an_incremental_model_gains_is_shown():
    before, after = withheld_by("select id from people"), withheld_by("select id, city from people")
    assert "city" not in Withheld.of((Withheld.of(before.listed) | after).listed)


def test_a_project_without_marks_reads_no_sql():
    script = """
import sys
from pathlib import Path
from layergate.lineage.privacy import Privacy
from layergate.project.config import Config
from layergate.project.graph import Project
from layergate.project.nodes import Node, Relation
node = Node("m", "m", "model", "", "dwd", "table", Relation(None, None, "m"))
privacy = Privacy(Project("p", Path(), Config(), {"m": node}), None, None)
print(bool(privacy.withheld(node)), bool(privacy.withheld_in("from m", [node])), "sqlglot" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False False False\n"


CASES = {  # the SQL of a child of people(id, name), where name is pii: whether its column x is withheld
    "select upper(name) as x from people": True,
    "with a as (select name as n from people) select n || '!' as x from a": True,
    "select id as x from people union all select name from people": True,
    "select x from (select id, name from people) t(i, x)": True,
    "select to_json(p) as x from people p": True,
    "select concat(*columns(*)) as x from people": True,
    "select (select max(name) from people) as x": True,
    "select x from people, unnest(string_split(name, ' ')) u(x)": True,
    "select * replace (name as x) from people": True,
    "unpivot people on id, name into name k value x": True,
    "select 1 as x union all select * from people": True,
    "this is not SQL": True,
    "select id as x, name from people where name <> ''": False,
    "select x from people p(i, x)": True,
    "select x, name from range(3) t(x), people": False,
    "select count(*) as x from people": False,
    "select id as x, name as y from people union all select id, name from people": False,
}


@pytest.mark.parametrize(("sql", "withheld"), CASES.items())
def test_what_derives_from_pii_is_withheld(sql, withheld):
    people, child = node("people", "select id, name from raw", pii=["name"]), node("child", sql, ["people"])
    assert ("x" in privacy(people, child).withheld(child)) == withheld


@pytest.mark.parametrize(
    ("code", "withheld"),
    [
        ('select "E Mail" as email, id from t', {"e mail"}),
        ("select id, lower(trim(t.mail))::varchar(9) as Email from t", {"mail"}),
        ("with a as (select cast(m as text) as mail, id as n from t) select mail as email from a", {"m"}),
        ("select coalesce(work, home) email from t", {"work", "home"}),
        ("select a as email from t union all select b from t", {"a", "b"}),
        ("select mail as other, email from t", set()),
    ],
)
def test_a_mark_follows_a_rename_upstream(code, withheld):
    source, marked = node("t", kind="source"), node("child", code, ["t"], pii=["email"])
    assert privacy(source, marked).withheld(source).names == {"email", *withheld}
