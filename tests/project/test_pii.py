from dataclasses import replace
from pathlib import Path

import pytest

from layergate.project.config import Config
from layergate.project.graph import Project
from layergate.project.nodes import ColumnDoc, Node, Relation
from layergate.project.pii import Privacy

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
    def node(name, **more):
        return Node(name, name, "model", "", "dwd", "table", Relation(None, None, name), **more)

    nodes = [node("people", columns=(ColumnDoc("name", pii=True),)), node("child", parents=("people",))]
    project = Project("p", Path(), Config(), {node.id: node for node in nodes})
    privacy = Privacy(project, lambda node: sql if node.name == "child" else "select id, name from raw")
    assert ("x" in privacy.withheld(nodes[1])) == withheld


@pytest.mark.parametrize(
    ("code", "withheld"),
    [
        ('select "E Mail" as email, id from t', {"e mail"}),
        ("select id, lower(trim(t.mail))::varchar(9) as Email from t", {"mail"}),
        ("with a as (select cast(m as text) as mail, id as n from t) select mail as email from a", {"m", "mail"}),
        ("select mail as other, email from t", set()),
    ],
)
def test_a_mark_follows_a_rename_upstream(code, withheld):
    source = Node("raw", "raw", "source", "", "source", "source", Relation(None, None, "raw"))
    marked = replace(
        source, id="child", kind="model", parents=("raw",), code=code, columns=(ColumnDoc("email", pii=True),)
    )
    project = Project("p", Path(), Config(), {"raw": source, "child": marked})
    assert Privacy(project, lambda node: code).withheld(source).names == {"email", *withheld}
