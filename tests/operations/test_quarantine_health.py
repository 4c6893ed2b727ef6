import json

from support import between, not_null, rule

HOLDS = {"severity": "warning", "meta": {"quarantine": True}}
ROWS = """from (values (1, -1, 'a@b.c', date '2024-03-01'), (2, -1, null, date '2024-03-01'), (3, 1, 'd@e.f', date '2024-03-02')
    {}) t(id, n, email, dt)"""


def test_a_quarantine_is_counted_and_alerts_when_it_is_too_large_or_too_old(project):
    limits = [
        rule("quarantine_to_stay_within", max_rows=2, meta={"id": "size"}),
        rule("quarantine_to_stay_within", max_age="36h", meta={"id": "age"}),
    ]
    project.model("ods_orders", ROWS.format(""), between("n", 0, **HOLDS), not_null("email", **HOLDS), *limits)
    project.model("ods_clean", "select 1 as id", *limits)

    def failing():
        found = json.loads(project.layergate("monitor", "--json").stdout)["models"]
        return {r["id"]: r["detail"][:22] for model in found for r in model["rules"] if not r["success"]}

    project.build()
    assert failing() == {}
    project.rows("update main_audit.ods_orders__quarantine set _quarantined_at = '2024-03-03 12:00+00' where id = 1")
    project.model("ods_orders", ROWS.format(", (4, -2, 'g@h.i', date '2024-03-02')"))
    project.build()  # which sets the first two aside again
    assert failing() == dict.fromkeys(["size", "age"], "3 rows, the oldest for")

    [model] = json.loads(project.layergate("quarantine", "--json").stdout)["models"]
    assert (model["name"], model["rows"], model["since"][:10]) == ("ods_orders", 3, "2024-03-03")
    assert [tuple(line.values()) for line in model["counts"]] == [
        ("2024-03-01", "expect_column_values_to_be_between:n", 2),
        ("2024-03-01", "expect_column_values_to_not_be_null:email", 1),
        ("2024-03-02", "expect_column_values_to_be_between:n", 1),
    ]
    assert project.rows(f"select id from ({model['query']}) order by 1") == [(1,), (2,), (4,)]
    text = project.layergate("quarantine", "ods_orders").stdout
    assert ("ods_orders: 3 rows" in text, model["query"] in text, "@" in text) == (True, True, False)
