"""Reports the problems in a model's landed files as the result of a rule that every buffer model has."""

from collections.abc import Sequence

from layergate.gate.disclosure import HIDDEN, Disclosure
from layergate.landing.problems import Problem
from layergate.ledger.records import RuleResult
from layergate.project.nodes import Node
from layergate.text import count, shown

FILES_RULE = "landed_files"
PROBLEMS_SHOWN = 5


def files_result(source: Node, problems: Sequence[Problem], disclosure: Disclosure) -> RuleResult:
    lines = [count(len(problems), "problem")] if problems else []
    for problem in problems[:PROBLEMS_SHOWN]:
        said = problem.text
        if problem.column:
            # A misfit may have slipped from a `pii` column.
            value = HIDDEN if disclosure.withheld else shown(disclosure.cell(problem.column, problem.value))
            others = f" (and {count(problem.rows - 1, 'more row')})" if problem.rows > 1 else ""
            said = f"{problem.column} = {value}{others} {said}"
        line = f", line {problem.where.line}" if problem.where.line else ""
        lines += [f"{shown(problem.where.path, 300)}{line}:", f"  {shown(said, 500)}"]
    return RuleResult(
        id=FILES_RULE,
        type=FILES_RULE,
        severity="critical",
        success=not problems,
        sentence="every file must be whole, and every value must fit its declared type",
        location=source.path,
        dimension="integrity",
        unexpected_count=sum(problem.rows for problem in problems),
        detail="\n".join(lines),
        failed_days=sorted({str(problem.day) for problem in problems}),
    )
