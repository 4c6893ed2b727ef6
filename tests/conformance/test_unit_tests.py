"""dbt's unit tests of models that use the layer macros."""

from datetime import date

import pytest

D1, D2, D3 = (date(2024, 3, day) for day in (1, 2, 3))
CHANGE = {
    "duckdb": "{{'seq': {}, 'op': '{}', 'position': null::varchar, 'sent': null::varchar, 'digest': null::varchar, 'origin': null::varchar}}",
    "postgres": "jsonb_build_object('seq', {}, 'op', '{}')",
}


@pytest.mark.engines(*CHANGE)
def test_current_rows_zippers_and_mirrors_run_on_their_fixtures(engine, project):
    def changes(*rows):
        listed = (f"({key}, '{v}', date '{dt}', {CHANGE[engine.name].format(key, op)})" for key, v, dt, op in rows)
        return f"select * from (values {', '.join(listed)}) t(id, v, dt, _change)"

    def unit_test(model, given, *expected):
        return {"name": f"of_{model}", "model": model, "given": [given], "expect": {"rows": list(expected)}}

    project.model("ods_changes", changes((9, "z", D1, "upsert")))
    project.model("ods_current", "{{ layergate_current_rows(ref('ods_changes'), key=['id']) }}")
    project.model("dim_zip", "{{ layergate_zipper(ref('ods_changes'), key=['id']) }}")
    project.model("dim_mirror", "{{ layergate_mirror(ref('dim_zip'), every='day') }}")
    project.build()

    log = changes((1, "a", D1, "upsert"), (2, "b", D1, "upsert"), (1, "c", D2, "upsert"), (2, "b", D3, "delete"))
    log = {"input": "ref('ods_changes')", "format": "sql", "rows": log}
    spans = [("a", D1, D2), ("c", D2, D3)]
    versions = [{"id": 1, "v": v, "valid_from": str(start), "valid_to": str(end)} for v, start, end in spans]
    tests = [
        unit_test("ods_current", log, {"id": 1, "v": "c"}),
        unit_test("dim_zip", log, *({"v": v, "valid_to": str(end)} for v, end in [("a", D2), ("b", D3), ("c", date.max)])),
        unit_test("dim_mirror", {"input": "ref('dim_zip')", "rows": versions}, {"dt": str(D1), "v": "a"}, {"dt": str(D2), "v": "c"}),
    ]  # fmt: skip
    project.write("models/unit.yml", {"unit_tests": tests})
    assert project.build().count(" PASS dim_") == 2

    tests[0]["expect"]["rows"] = [{"id": 1, "v": "a"}]
    project.write("models/unit.yml", {"unit_tests": tests})
    assert "FAIL 1 ods_current::of_ods_current" in project.build("-s", "ods_current", passes=False)
