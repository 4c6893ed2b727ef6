"""Runs dbt's own tests on a table that is not published yet."""

from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from layergate.errors import UserError
from layergate.gate.evaluator import Evaluator
from layergate.gate.job import CompiledTest, Job
from layergate.gate.written import sharing_a_key
from layergate.project.data_tests import OF_DBT, OF_WRITTEN_ROWS, DataTest
from layergate.project.nodes import Relation
from layergate.rules.metrics.domain import key_sql
from layergate.rules.rule import Rule
from layergate.warehouse.base import QueryError, Warehouse
from layergate.warehouse.sql import on_days, table

TESTS_AT_ONCE = 10
Answer = Sequence[Sequence[Any]]
AS_RULES = {
    "not_null": "expect_column_values_to_not_be_null",
    "unique": "expect_column_values_to_be_unique",
    "accepted_values": "expect_column_values_to_be_in_set",
}


@dataclass(frozen=True)
class TestVerdict:
    test: DataTest
    id: str
    """The id under which the test is recorded and waived."""
    failures: int = 0
    fails: bool = False
    warns: bool = False
    error: UserError | None = None
    waiver: str = ""
    compiled: CompiledTest | None = None
    """The compiled test, or None if there were no rows to run it on."""
    rows: Relation | str | None = None
    """The table or query that the test read in place of the model."""

    @property
    def blocks(self) -> bool:
        return self.error is not None or (self.fails and not self.waiver)

    @property
    def was_not_run(self) -> bool:
        """Whether the test could not run because another check's error had aborted the transaction."""
        return isinstance(self.error, QueryError) and self.error.is_aborted_transaction


def test_ids(tests: Iterable[DataTest], rules: Iterable[Rule]) -> dict[DataTest, str]:
    """Gives each test an id.

    A plain `not_null`, `unique` or `accepted_values` test takes the id of the equivalent rule, unless that is in use.
    Any other test uses its name.
    """
    ids, taken = {}, {rule.id for rule in rules}
    for test in tests:
        is_plain = test.kind in AS_RULES and test.column and test.is_strict and not test.has_where
        as_rule = f"{AS_RULES[test.kind]}:{str(test.column).strip(chr(34))}" if is_plain else test.name
        ids[test] = next(name for name in (as_rule, test.name, test.id) if name not in taken)
        taken.add(ids[test])
    return ids


def judge_tests(
    warehouse: Warehouse,
    job: Job,
    whole: str,
    written: str | None = None,
    known: Set[object] = frozenset(),
    *,
    only: str | None = None,
) -> Sequence[TestVerdict]:
    """Runs the model's dbt tests on the table `whole`.

    `written` holds the rows that this build adds. A test in `known` has passed on the older rows, so it may need to
    read only the written ones.
    """
    in_place_of_model, verdicts = _StandIns(warehouse, job), []
    for test, name in test_ids(job.tests, job.suite.rules).items():
        if only not in (None, test.id):
            continue
        verdict = TestVerdict(test, name)
        try:
            if not (written and test in known and needs_only_written_rows(test)):
                verdict = _compiled(job, verdict, in_place_of_model(test, whole))
            elif not job.is_no_op:
                verdict = _compiled(job, verdict, _rows_for(warehouse, test, whole, written))
        except UserError as error:
            verdict = replace(verdict, error=error)
        verdicts.append(verdict)
    answers = _asked_together(warehouse, verdicts)
    return [_judged(warehouse, job, verdict, answers.get(verdict.id), whole) for verdict in verdicts]


def _asked_together(warehouse: Warehouse, verdicts: Sequence[TestVerdict]) -> dict[str, Answer]:
    """Runs dbt's own tests several to a statement. If that fails, each is run again by itself, to tell which."""
    plain = [v for v in verdicts if v.compiled and v.test.kind in OF_DBT and v.test.is_strict and warehouse.is_remote]
    answers: dict[str, Answer] = {}
    for group in (plain[start : start + TESTS_AT_ONCE] for start in range(0, len(plain), TESTS_AT_ONCE)):
        queries = (
            f"select {n} as layergate_n, t.* from ({warehouse.raw_sql(each.compiled.verdict + chr(10))}) as t"
            for n, each in enumerate(group)
            if each.compiled
        )
        with suppress(UserError):
            answers |= {group[n].id: [rest] for n, *rest in warehouse.rows(" union all ".join(queries))}
    return answers


def _judged(warehouse: Warehouse, job: Job, verdict: TestVerdict, answer: Answer | None, whole: str) -> TestVerdict:
    try:
        found = _run(warehouse, job, verdict, answer) if verdict.compiled else verdict
        return _with_waiver(warehouse, job, found, whole) if found.fails else found
    except UserError as error:
        return TestVerdict(verdict.test, verdict.id, error=error)


def needs_only_written_rows(test: DataTest) -> bool:
    return test.kind in OF_WRITTEN_ROWS and test.is_strict and test.column is not None


def _rows_for(warehouse: Warehouse, test: DataTest, whole: str, written: str) -> str:
    """Returns the rows that a test must read to judge the written ones, as a subquery in the engine's dialect."""
    assert test.column
    if test.kind == "unique":
        written = sharing_a_key(whole, written, [key_sql(warehouse, warehouse.columns(whole), test.column)])
    return _as_subquery(warehouse, written)


def _as_subquery(warehouse: Warehouse, source: str) -> str:
    return warehouse.transpile(f"(select * from {source})") + " tested_rows"


class _StandIns:
    """What a test reads in the place of its model. One that is not dbt's may ask the engine for its columns."""

    def __init__(self, warehouse: Warehouse, job: Job) -> None:
        self._warehouse, self._job, self._view_of = warehouse, job, cache(warehouse.view_of)

    def __call__(self, test: DataTest, source: str) -> Relation | str:
        job = self._job
        if source in (table(job.target), job.node.in_sql) and not job.node.files:
            return job.target
        return _as_subquery(self._warehouse, source) if test.kind in OF_DBT else self._view_of(source)


def _compiled(job: Job, verdict: TestVerdict, rows: Relation | str) -> TestVerdict:
    assert job.command.compile_test
    return replace(verdict, compiled=job.command.compile_test(verdict.test, job.node, rows), rows=rows)


def _run(warehouse: Warehouse, job: Job, verdict: TestVerdict, answer: Answer | None = None) -> TestVerdict:
    assert verdict.compiled
    found = answer or warehouse.rows(warehouse.raw_sql(verdict.compiled.verdict))
    if len(found) != 1 or None in found[0]:
        raise UserError("Its `fail_calc` must give one number, and that must not be NULL.")
    [(failures, *flags)] = found
    warns, fails = (str(flag).lower() not in ("false", "0") for flag in flags)  # some engines have no booleans
    fails |= warns and job.command.fails_on_warnings
    return replace(verdict, failures=int(failures), fails=fails, warns=warns)


def _with_waiver(warehouse: Warehouse, job: Job, verdict: TestVerdict, whole: str) -> TestVerdict:
    """Applies a waiver if the test passes without the waived days' rows.

    A test of the table as a whole is also waived if the table's newest day has a waiver.
    """
    waivers = job.history.waivers.get(verdict.id)
    if not waivers:
        return verdict
    evaluator = Evaluator(warehouse, job)
    day, whole = evaluator.day(evaluator.rows(whole)), warehouse.raw_sql(whole) if whole == job.node.in_sql else whole
    if day:
        others = f"(select * from {whole} where not coalesce({on_days(day, waivers)}, false))"
        if not _run(warehouse, job, _compiled(job, verdict, _StandIns(warehouse, job)(verdict.test, others))).fails:
            return replace(verdict, waiver="; ".join(dict.fromkeys(waivers.values())))
        if verdict.test.judges_single_rows:
            return verdict
    newest = (day and warehouse.value(f"select max({day}) from {whole}")) or job.business_day
    return replace(verdict, waiver=waivers.get(newest, ""))
