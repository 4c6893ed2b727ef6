"""Suites as people type them: each mistake gets its file, its line and the nearest valid name."""

import json
import textwrap

import pytest

from layergate.errors import UserError
from layergate.project.yaml_file import read_document
from layergate.rules.suites.suite_file import read_suite
from support import not_null

NOT_NULL = "expectations:\n  - type: expect_column_values_to_not_be_null\n"
VALID = NOT_NULL + "    kwargs: {column: id}\n"
BETWEEN = "expectations:\n  - type: expect_column_values_to_be_between\n    kwargs:\n      column: a\n"
MISTAKES = {
    "type": (VALID.replace("be_null", "be_nul"), 2, "Did you mean `expect_column_values_to_not_be_null`?"),
    "word order": (VALID.replace("not_be", "be_not"), 2, "Did you mean `expect_column_values_to_not_be_null`?"),
    "older key": (VALID.replace("type:", "expectation_type:").replace("be_null", "be_nul"), 2, "Did you mean"),
    "parameter": (BETWEEN + "      min_value: {$PARAMETER: least}", 5, "under the suite's `suite_parameters`"),
    "another suite's result": (
        BETWEEN + "      min_value: {$PARAMETER: 'urn:great_expectations:validations:a:b.result.observed_value'}",
        5,
        "To compare two models",
    ),
    "jinja": (BETWEEN + "      min_value: \"{{ var('m') }}\"", 5, "not rendered as Jinja"),
    "list without brackets": (VALID.replace("id}", "id, name}"), 3, "put the list in [ ]"),
    "argument": (NOT_NULL + "    kwargs:\n      colum: id", 4, "no argument `colum`. Did you mean `column`?"),
    "missing argument": (NOT_NULL, 2, "needs the argument `column`"),
    "argument outside kwargs": (NOT_NULL + "    column: id", 3, "`column` belongs under `kwargs:`"),
    "scope outside meta": (VALID + "    scope: table", 4, "`scope` belongs under `meta:`"),
    "severity": (VALID + "    severity: warn", 4, "Did you mean `warning`?"),
    "severity in meta": (VALID + "    meta: {severity: warning}", 4, "belongs beside `type`"),
    "meta key": (VALID + "    meta: {quarantin: true}", 4, "Did you mean `quarantine`?"),
    "scope": (VALID + "    meta: {scope: all}", 4, "'batch' or 'table'"),
    "pattern": ("meta: {pattern: wap}\n" + VALID, 1, "write-audit-publish"),
    "top key": (VALID.replace("expectations", "expectation"), 1, "Did you mean `expectations`?"),
    "bare list": (textwrap.dedent(VALID.partition("\n")[2]), 1, "under a line `expectations:`"),
    "same id": (
        VALID + "    meta: {id: a}\n" + VALID.partition("\n")[2] + "    meta: {id: a}",
        5,
        "The rule at s.yml:2 has the id",
    ),
    "missing dash": (VALID + "    type: expect_column_to_exist", 4, "Is a `-` missing"),
    "tab": (NOT_NULL + "\tkwargs: {}", 3, "not tabs"),
    "mostly": (NOT_NULL + "    kwargs:\n      column: id\n      mostly: 95", 5, "a share from 0 to 1"),
    "no space": (VALID.replace("id}", "id, mostly:0.9}"), 3, "Put a space after the colon"),
    "curly quotes": (VALID.replace("id}", "“id”}"), 3, "curly quotes"),
    "long condition": (
        BETWEEN + "      min_value: 1\n      row_condition: " + "a == 1 or " * 3000 + "a == 2",
        3,
        "over the limit",
    ),
    "deep condition": (
        BETWEEN + "      min_value: 1\n      row_condition: " + "(" * 50 + "a > 1" + ")" * 50,
        3,
        "over the limit",
    ),
    "thousands": (BETWEEN + "      max_value: 1,000", 5, "no thousands separator"),
    "bounds swapped": (BETWEEN + "      min_value: 2\n      max_value: 1", 3, "min_value"),
    "sql condition": (BETWEEN + "      min_value: 1\n      row_condition: b = 'x'", 3, "not SQL"),
    "half-read condition": (
        BETWEEN
        + '      min_value: 1\n      condition_parser: great_expectations\n      row_condition: col("b")>1 & col("c")>1',
        3,
        "reads one term",
    ),
    "quarantine without mostly": (VALID + "    meta: {quarantine: true}", 4, "needs `mostly`"),
    "quarantine of no rows": (
        VALID.replace("values_to_not_be_null", "to_exist") + "    meta: {quarantine: true}",
        4,
        "cannot quarantine",
    ),
    "metric": (
        "expectations:\n  - type: expect_metric_to_be_typical\n    kwargs: {metric: rowcount}",
        3,
        "Did you mean `row_count`?",
    ),
    "percent": (
        "expectations:\n  - type: expect_metric_change_to_be_within\n    kwargs: {max_drop: 30}",
        3,
        "0.3 is 30%",
    ),
    "regex": (VALID.replace("not_be_null", "match_regex").replace("id}", "id, regex: '('}"), 3, "not a valid regex"),
    "deep": ("[" * 50_000, 1, "nesting depth"),
    "alias bomb": (
        "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(30)),
        1,
        "aliases",
    ),
}


def read(tmp_path, content, name="s.yml"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_suite(read_document(tmp_path / name, tmp_path))


@pytest.mark.parametrize(("text", "line", "says"), MISTAKES.values(), ids=MISTAKES)
def test_mistake(tmp_path, text, line, says):
    with pytest.raises(UserError) as raised:
        read(tmp_path, text)
    assert says in str(raised.value)
    assert f"s.yml:{line}: " in str(raised.value)


def test_a_suite_saved_on_windows_or_exported_by_gx_reads_the_same(tmp_path):
    import great_expectations as gx

    exported = gx.ExpectationSuite(
        "x", expectations=[gx.expectations.ExpectColumnValuesToNotBeNull(column="id", notes="😀")]
    )
    suites = [
        read(tmp_path, b"\xef\xbb\xbf" + VALID.replace("\n", "\r\n").encode()),
        read(tmp_path, json.dumps(exported.to_json_dict(), indent="\t"), "s.json"),
        read(tmp_path, NOT_NULL + "    severity: CRITICAL\n    kwargs: {<<: {column: id}}"),
    ]
    assert [[(r.id, r.severity) for r in suite.rules] for suite in suites] == [
        [("expect_column_values_to_not_be_null:id", "critical")]
    ] * 3
    with pytest.raises(UserError, match="Save it as UTF-8"):
        read(tmp_path, VALID.encode("utf-16"))


def test_every_mistake_that_can_be_known_stops_the_build_before_any_model_runs(project):
    project.model("dwd_orders", "select 1 as id", not_null("id"))
    project.write("seeds/countries.csv", "code,name\nNO,Norway\n")
    project.suite("countries", not_null("cod"))
    project.suite("dwd_order", not_null("id"))
    project.write("expectations/dwd_orders.yaml", VALID)
    project.write("expectations/dwdd/_layer.yml", VALID)
    project.model("dwd_off", "select 1 as id", not_null("id"), enabled=False)

    done = project.dbt("build")

    assert done.returncode == 2
    assert "expectations/countries/countries.yml:2: countries has no column `cod`. Did you mean `code`?" in done.output
    assert "is `dwd_order`. Did you mean `dwd_orders`?" in done.output
    assert "is a suite for the same model" in done.output
    assert "Did you mean `dwd`?" in done.output
    assert "dwd_off" not in done.output
    assert project.tables() == set()


def test_a_suite_without_its_extension_is_not_ignored(project):
    project.model("dwd_orders", "select null as id")
    project.write("expectations/dwd_orders", VALID)
    assert "expectations/dwd_orders: A suite's name must end in .yml" in project.dbt("build").output
