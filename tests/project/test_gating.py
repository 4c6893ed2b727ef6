"""Which model each dbt test gates."""

import pytest

from layergate.project.data_tests import DataTest, assign_tests
from layergate.project.nodes import Node, Relation


def model(name, *parents, materialized="table", **more):
    return Node(name, name, "model", "", "dwd", materialized, Relation(None, None, name), parents, **more)


NODES = {
    node.id: node
    for node in [
        model("a"),
        model("b"),
        model("after_a", "a"),
        model("inlined", "a", materialized="ephemeral"),
        model("view_of_b", "b", materialized="view"),
        model("exempt", "a", is_exempt=True),
        model("after_exempt", "exempt"),
        model("refreshed", materialized="materialized_view"),
        model("batches", materialized="incremental", is_microbatch=True),
    ]
}


def check(*parents, on=None, kind="singular", name="t", **more):
    return DataTest(name, name, kind, "", parents, on, **more)


@pytest.mark.parametrize(
    ("test", "gated", "edges"),
    [
        (check("a", on="a"), "a", []),
        (check("a", "b", on="a"), "a", [("b", "a")]),
        (check("a", "after_a", on="a"), "after_a", []),
        (check("a", "after_a"), "after_a", []),
        (check("a", "view_of_b", on="a"), "a", [("view_of_b", "a")]),
        (check("inlined", "b", on="b"), "b", [("a", "b")]),
        (check("batches", on="batches", kind="not_null"), "batches", []),
        (check("exempt", "b"), "b", [("exempt", "b")]),
        (check("refreshed"), "refreshed", []),
    ],
)
def test_a_test_gates_its_own_model_unless_another_of_its_models_comes_later(test, gated, edges):
    gating = assign_tests(NODES, [test])
    assert gating.gated == {"t": gated}
    assert set(edges) <= set(gating.edges)
    assert all(after == gated for _, after in gating.edges)


def test_two_tests_that_point_at_each_other_make_no_cycle():
    gating = assign_tests(NODES, [check("a", "b", on="a", name="t1"), check("a", "b", on="b", name="t2")])
    assert (gating.gated, set(gating.edges)) == ({"t1": "a", "t2": "a"}, {("b", "a")})


@pytest.mark.parametrize(
    ("test", "reason"),
    [
        (check("a", on="a", is_warning=True), "only warns"),
        (check("a", on="a", is_left_out=True), "gate: false"),
        (check("exempt", "after_exempt", on="exempt"), "the model has `meta: {gate: false}`"),
        (check("a", "exempt", on="a"), "the model has `meta: {gate: false}`"),
        (check(), "reads no model"),
        (check("inlined", on="inlined"), "ephemeral"),
        (check("batches", on="batches"), "microbatches"),
        (check("a", on="a", kind="elementary.volume_anomalies"), "Elementary"),
    ],
)
def test_a_test_that_cannot_gate_says_why(test, reason):
    gating = assign_tests(NODES, [test])
    assert gating.gated == {}
    assert reason in gating.why_not["t"]
