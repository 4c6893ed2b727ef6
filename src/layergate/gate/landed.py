"""Reports the problems in a model's landed files as the result of a rule that every buffer model has."""

from collections.abc import Sequence

from layergate.gate.disclosure import HIDDEN, Disclosure
from layergate.landing.feed import Problem
from layergate.ledger.records import RuleResult
from layergate.partitions.handover import BAD_ROWS
from layergate.project.nodes import Node
from layergate.text import count, shown

FILES_RULE = "landed_files"
FILES_SENTENCE = "every file must be whole, and every value must fit its declared type"
PROBLEMS_SHOWN = 5


def files_results(
    source: Node, problems: Sequence[Problem], bad_rows: Sequence[Problem], disclosure: Disclosure
) -> list[RuleResult]:
    results = [_result(FILES_RULE, "critical", FILES_SENTENCE, source, problems, disclosure)]
    if source.files and source.files.bad_rows and not problems:
        sentence = f"lines that cannot be read go to quarantine, up to {source.files.bad_rows} of a file"
        results.append(_result(BAD_ROWS, "warning", sentence, source, bad_rows, disclosure))
    return results


def _result(
    name: str, severity: str, sentence: str, source: Node, problems: Sequence[Problem], disclosure: Disclosure
) -> RuleResult:
    lines = [count(len(problems), "problem")] if problems else []
    for problem in problems[:PROBLEMS_SHOWN]:
        others = f" (and {count(problem.rows - 1, 'more row')})" if problem.rows > 1 else ""
        said = problem.text if problem.column else problem.text + others
        if problem.column:
            # A misfit may have slipped from a `pii` column.
            value = HIDDEN if disclosure.withheld else shown(disclosure.cell(problem.column, problem.value))
            said = f"{problem.column} = {value}{others} {said}"
        line = f", line {problem.where.line}" if problem.where.line else ""
        lines += [f"{shown(problem.where.path, 300)}{line}:", f"  {shown(said, 500)}"]
    return RuleResult(
        id=name,
        type=name,
        severity=severity,
        success=not problems,
        sentence=sentence,
        location=source.path,
        dimension="integrity",
        unexpected_count=sum(problem.rows for problem in problems),
        detail="\n".join(lines),
        failed_days=sorted({str(problem.day) for problem in problems}),
    )
