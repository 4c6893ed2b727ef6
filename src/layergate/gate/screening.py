"""Judges the changes to current rows and zippers before they are applied, and picks those to set aside.

A log cannot be corrected. So a change that fails a critical rule blocks only while it is its key's newest.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from layergate.gate.evaluator import Evaluator
from layergate.gate.job import Job
from layergate.partitions.handover import Upserts
from layergate.partitions.rules import judges_changes, refuses
from layergate.rules.metrics.domain import Rows
from layergate.rules.rule import Rule
from layergate.rules.verdict import Verdict, missing_column
from layergate.warehouse.base import Warehouse
from layergate.warehouse.columns import Column, Columns
from layergate.warehouse.sql import literal, on_days, quote_all

_DAY = "_lg_day"


@dataclass(frozen=True)
class Screening:
    verdicts: Sequence[Verdict]
    """The verdicts of the model's own rules."""
    current_rows_blocks: Sequence[Verdict]
    """For a zipper, the blocking verdicts of the rules on current-rows models built from the same changes."""
    refused: str | None
    """A table of the key and day of each change that is not to be applied."""
    rules_by_day: Mapping[date, Sequence[str]]
    columns: Columns
    quarantined: str | None
    """The changes that the model's own rules set aside, in its columns, with `_rule` and `_lg_day`."""


@dataclass(frozen=True)
class _Refusal:
    verdict: Verdict
    name: str
    days: Sequence[date]

    @property
    def rows(self) -> str:
        return f"(select * {self.verdict.offending}) as failing where {on_days(_DAY, self.days)}"


def screen(warehouse: Warehouse, job: Job, upserts: Upserts) -> Screening:
    counts = dict(warehouse.rows(f"select {_DAY}, count(*) from {upserts.source} group by 1 order by 1"))
    verdicts: list[Verdict] = []
    beside: list[Verdict] = []
    own: list[_Refusal] = []
    refusals: list[_Refusal] = []
    for owner in [job, *job.current_rows_jobs]:
        evaluator = Evaluator(warehouse, replace(owner, load=None))
        rows = replace(evaluator.rows_like(upserts.source, _columns(owner, upserts)), day=_DAY, keeps_days_apart=True)
        rules = [r for r in owner.rules if is_screened(r, owner) and not missing_column(rows, r)]
        rules = rules if owner is job else list(filter(refuses, rules))
        complete = {day: count for day, count in counts.items() if day >= upserts.first}
        for verdict in evaluator.on_table(_part(rows, complete), rules):
            refusal = _Refusal(verdict, _name(job, owner, verdict.rule), _refused_days(verdict))
            verdict = _excusing_superseded_changes(warehouse, verdict)
            refusals += [refusal] if refusal.days else []
            if owner is job:
                verdicts.append(verdict)
                own += [refusal] if refusal.days else []
            elif verdict.blocks:
                beside.append(replace(verdict, rule=replace(verdict.rule, id=refusal.name)))
        earlier = {day: count for day, count in counts.items() if day < upserts.first}
        refusals += _refused_before(evaluator, job, owner, _part(rows, earlier), rules, upserts)
    columns = _columns(job, upserts)
    if not refusals or any(verdict.error for verdict in [*verdicts, *beside]):
        return Screening(verdicts, beside, None, {}, columns, None)
    key = quote_all(upserts.key)
    refused = warehouse.create_temp_table(f"select distinct * from ({_all(refusals, f'{key}, {_DAY}')})")
    days = {day for refusal in refusals for day in refusal.days if day >= upserts.first}
    rules_by_day = {day: [refusal.name for refusal in refusals if day in refusal.days] for day in days}
    return Screening(
        verdicts, beside, refused, rules_by_day, columns, _quarantined_changes(warehouse, own, columns, upserts)
    )


def passing_rows(warehouse: Warehouse, job: Job, upserts: Upserts, numbered: str) -> str | None:
    """A query for the rows that no rule would set aside, or None if a row's verdict depends on other rows."""
    counts = dict(warehouse.rows(f"select {_DAY}, count(*) from {numbered} group by 1 order by 1"))
    failing = ["select 0 as _lg_row"]
    for owner in [job, *job.current_rows_jobs]:
        evaluator = Evaluator(warehouse, replace(owner, load=None))
        rows = replace(evaluator.rows_like(numbered, _columns(owner, upserts)), day=_DAY, keeps_days_apart=True)
        rules = [r for r in owner.rules if judges_changes(r) and refuses(r) and not missing_column(rows, r)]
        if any(rule.relates_rows for rule in rules):
            return None
        for verdict in evaluator.on_table(_part(rows, counts), rules):
            if verdict.error:
                raise verdict.error
            failing += [f"select _lg_row from (select * {verdict.offending})"] if verdict.unexpected else []
    return f"(select * from {numbered} where _lg_row not in ({' union all '.join(failing)}))"


def is_screened(rule: Rule, owner: Job) -> bool:
    """Whether a rule judges the changes. A row count does too, because unchanged rows are not written."""
    return judges_changes(rule) or (rule.judges == "count" and not rule.table_scope and not owner.node.is_zipper)


def _columns(owner: Job, upserts: Upserts) -> Columns:
    added = ("valid_from", "valid_to") if owner.node.is_zipper else (upserts.day, "_first_dt")
    return Columns([*upserts.own, *(Column(name, "DATE") for name in added)])


def _part(rows: Rows, days: Mapping[date, int]) -> Rows:
    return replace(rows, source=f"(select * from {rows.source} where {on_days(_DAY, days)})", days=dict(days.items()))


def _name(job: Job, owner: Job, rule: Rule) -> str:
    return rule.id if owner is job else f"{owner.node.name}:{rule.id}"


def _refused_days(verdict: Verdict) -> list[date]:
    """Returns the days whose failing rows are set aside: all for a quarantine rule, or else those that fail it."""
    if not verdict.offending or not refuses(verdict.rule):
        return []
    findings = verdict.findings if verdict.rule.quarantine else verdict.unwaived
    return [day for day, finding in findings.items() if day and finding.unexpected]


def _excusing_superseded_changes(warehouse: Warehouse, verdict: Verdict) -> Verdict:
    if not verdict.blocks or not verdict.offending:
        return verdict
    newest = f"from (select * {verdict.offending}) as failing where _lg_is_newest"
    standing = {day for (day,) in warehouse.rows(f"select distinct {_DAY} {newest}")}
    verdict = replace(verdict, replaced=verdict.unwaived.keys() - standing)
    return replace(verdict, offending=newest) if verdict.blocks else verdict


def _refused_before(
    evaluator: Evaluator, job: Job, owner: Job, rows: Rows, rules: Sequence[Rule], upserts: Upserts
) -> Iterator[_Refusal]:
    """Repeats the refusals of the days before the replay.

    Only a few of their keys are read, so `mostly` cannot be measured again. The partition state says which rules
    refused changes on each day.
    """

    def refused_on(rule: Rule, day: date) -> bool:
        if (names := upserts.refused.get(day, ())) is not None:
            return _name(job, owner, rule) in names
        return rule.quarantine or (rule.expectation.mostly == 1 and day not in owner.history.waivers.get(rule.id, {}))

    days = {r: [d for d in rows.days if d and refused_on(r, d)] for r in rules if r.judges_rows and refuses(r)}
    for verdict in evaluator.on_table(rows, [rule for rule in days if days[rule]]):
        if verdict.error:
            raise verdict.error
        if verdict.unexpected:
            yield _Refusal(verdict, _name(job, owner, verdict.rule), days[verdict.rule])


def _all(refusals: Sequence[_Refusal], selected: str) -> str:
    return " union all ".join(f"select {selected} from {refusal.rows}" for refusal in refusals)


def _quarantined_changes(
    warehouse: Warehouse, own: Sequence[_Refusal], columns: Columns, upserts: Upserts
) -> str | None:
    if not own:
        return None
    key, names = quote_all(upserts.key), quote_all(columns.names)
    failing = " union all ".join(f"select {names}, {_DAY}, {literal(r.name)} as _lg_rule from {r.rows}" for r in own)
    change = f"over (partition by {key}, {_DAY})"
    ranked = f"select *, array_agg(_lg_rule) {change} as _lg_rules, row_number() {change} as _lg_rank from ({failing})"
    rules = "array_to_string(list_sort(_lg_rules), ', ') as _rule"
    return warehouse.create_temp_table(f"select {names}, {rules}, {_DAY} from ({ranked}) where _lg_rank = 1")
