"""Turns the verdict of a dbt test into a record, with a few of its rows."""

from contextlib import suppress
from dataclasses import replace

from layergate.errors import UserError
from layergate.gate.data_tests import TestVerdict
from layergate.gate.disclosure import Disclosure, column_names, disclosure_of
from layergate.gate.job import Job
from layergate.gate.results import disclosed_error
from layergate.gate.row_queries import JUDGED
from layergate.gate.samples import cells, fetched
from layergate.ledger.records import DeclaredCheck, RuleResult
from layergate.project.data_tests import DataTest
from layergate.project.nodes import Node, Relation
from layergate.project.pii import Withheld
from layergate.text import count, without_secrets
from layergate.warehouse.base import Warehouse

_DIMENSIONS = {"not_null": "integrity", "unique": "integrity", "relationships": "consistency"}


def dimension_of(test: DataTest) -> str:
    return _DIMENSIONS.get(test.kind, "consistency" if len(test.parents) > 1 else "accuracy")


def failures_in_words(test: DataTest, failures: int) -> str:
    """dbt counts the rows that a test returns, and some tests return one row for each value."""
    noun = "failing row" if test.judges_single_rows else "failure"
    return count(failures, {"unique": "repeated value", "accepted_values": "other value"}.get(test.kind, noun))


def test_result(warehouse: Warehouse, job: Job, verdict: TestVerdict) -> RuleResult:
    test, is_found = verdict.test, verdict.fails or verdict.warns
    detail = failures_in_words(test, verdict.failures) if verdict.compiled else "skipped: there are no new rows"
    detail += f", and it fails if that is {test.error_if}" if verdict.fails and not test.is_strict else ""
    if verdict.error:
        detail = disclosed_error(verdict.error, replace(disclosure_of(job), withheld=_withheld_from_errors(job, test)))
    is_private = test.column is not None and test.column.strip('"') in job.withheld().names
    sample, query = _evidence(warehouse, job, verdict) if is_found else ([], "")
    return RuleResult(
        id=verdict.id,
        type=f"dbt:{test.kind or 'generic'}",
        severity="warning" if verdict.warns and not verdict.fails else "critical",
        success=not is_found and not verdict.error,
        sentence=without_secrets(
            f"the test {test.name} must pass" if is_private and test.kind == "accepted_values" else test.sentence
        ),
        location=test.path,
        dimension=dimension_of(test),
        unexpected_count=verdict.failures if verdict.compiled else None,
        detail=detail,
        errored=verdict.error is not None,
        skipped=not verdict.compiled and not verdict.error,
        waiver=verdict.waiver,
        sample=sample,
        judged=bool(verdict.compiled or verdict.error),
        rows_query=query,
    )


def published_result(check: DeclaredCheck, test: DataTest, status: str, failures: int | None) -> RuleResult:
    """Makes the record of a test that dbt ran on the published table. dbt's message is dropped: it can quote values."""
    found = "it could not be run" if status == "error" else failures_in_words(test, failures or 0)
    return RuleResult(
        id=check.check_id,
        type=f"dbt:{test.kind or 'generic'}",
        severity="warning" if status == "warn" or (test.is_warning and status == "pass") else "critical",
        success=status == "pass",
        sentence=f"the test {test.name} must pass",
        location=test.path,
        dimension=dimension_of(test),
        unexpected_count=failures,
        detail=found if status in ("pass", "error") else f"{found} in the published table",
        errored=status == "error",
    )


def _reads(job: Job, test: DataTest) -> list[Node]:
    nodes = (job.project.nodes[parent] for parent in test.parents if parent in job.project.nodes)
    return [node if node is job.node or not node.holds_rows else job.command.resolve_deferred(node) for node in nodes]


def _withheld_from_errors(job: Job, test: DataTest) -> Withheld:
    """An engine's error can quote any value that the test reads."""
    assert job.command.privacy
    return Withheld(everything=any(map(job.command.privacy.touches_pii, _reads(job, test))))


def _evidence(warehouse: Warehouse, job: Job, verdict: TestVerdict) -> tuple[list[list[str]], str]:
    """Returns a sample (the column names, then rows), and the query that finds all the failing rows."""
    sample: list[list[str]] = []
    with suppress(UserError):  # as when another check's error has ended the transaction
        sql, withheld = _as_written(job, verdict)
        if not withheld.everything:
            sample = _sample(warehouse, job, verdict, sql, replace(disclosure_of(job), withheld=withheld))
            return sample, _rows_query(job, verdict.test)  # A test that looks its model up has no such query.
    return sample, ""


def _as_written(job: Job, verdict: TestVerdict) -> tuple[str, Withheld]:
    """Returns the test's SQL on a plain table, and its columns that are pii.

    A test may ask the engine for the columns of its model, so the table is the one that it ran on, where it had one.
    """
    assert job.command.compile_test and job.command.privacy
    place = verdict.rows if isinstance(verdict.rows, Relation) else job.node.relation
    sql = job.command.compile_test(verdict.test, job.node, place, whole_rows=True).sql
    reads = [replace(node, relation=place) if node.id == job.node.id else node for node in _reads(job, verdict.test)]
    return sql, job.command.privacy.withheld_in(sql, reads)


def _sample(warehouse: Warehouse, job: Job, verdict: TestVerdict, sql: str, disclosure: Disclosure) -> list[list[str]]:
    from layergate.lineage.checked import checked_outputs  # imports sqlglot

    assert verdict.rows and job.command.compile_test
    test = verdict.test
    is_same = isinstance(verdict.rows, Relation)
    query = sql if is_same else job.command.compile_test(test, job.node, verdict.rows, whole_rows=True).sql
    columns = warehouse.columns(source := f"({warehouse.raw_sql(query + chr(10))})")
    named = column_names([*test.arguments, *filter(None, [test.column])])
    names = disclosure.sampled(
        columns.names, lambda own: named | checked_outputs(sql, job.project.dialect, columns.names, own | named)
    )
    names.sort(key=lambda name: name.lower() != str(test.column).strip('"').lower())
    selected = cells(warehouse, [columns[name] for name in names], disclosure)
    return fetched(warehouse, names, f"select {selected} from {source}", disclosure)


def _rows_query(job: Job, test: DataTest) -> str:
    """Returns the query for a test's failing rows, or "" if the test reads pii and its SQL could hold a value."""
    assert job.command.compile_test
    is_plain = test.kind in ("not_null", "unique", "relationships")
    sql = job.command.compile_test(test, job.node, JUDGED, whole_rows=True).sql
    if _withheld_from_errors(job, test) and (not is_plain or "'" in sql):
        return ""
    lines = "\n".join(line for line in sql.splitlines() if line.strip())
    return without_secrets(f"select * from (\n{lines}\n) as failing")
