"""The query that finds all of a failed rule's rows again, for the site to offer."""

import re

from layergate.rules.verdict import Verdict
from layergate.warehouse.base import Warehouse
from layergate.warehouse.sql import literal, on_days

JUDGED = "judged_rows"
"""The placeholder table in such a query. The caller replaces it with wherever the judged rows are now."""
FAILED_DAYS = "failed_days"
"""Another, for the days in its column `failed_day`. The caller may know more of them than one build does."""
_TEMPORARY_NAME = re.compile(r"_[0-9a-f]{32}\b|\b_lg_|\blayergate_\w+\(")
"""Matches scratch tables, and the columns and functions that layergate adds for its own use."""


def rows_query(warehouse: Warehouse, verdict: Verdict) -> str:
    """Returns the query in the engine's dialect, or "" if the rule judges no single rows or ran on pandas."""
    offending, source = verdict.repeatable, verdict.rows.source
    query = f"select *\n{offending}" if offending else verdict.evidence if verdict.rule.judges == "query" else None
    if not query or not verdict.failed:
        return ""
    days = _days_judged(verdict)
    rows = f"(select * from {JUDGED} where {days})" if days else JUDGED
    query = warehouse.transpile(query.replace(source, rows))
    query = query.replace(warehouse.transpile(source), warehouse.transpile(rows))  # within a user's own SQL
    return "" if _TEMPORARY_NAME.search(query) else warehouse.dialect.assembled(query)


def _days_judged(verdict: Verdict) -> str:
    """Returns a condition for the days that failed, or for all the batch's days if the rule compares across days."""
    rows, since = verdict.rows, verdict.rule.since
    is_across_days = verdict.rule.relates_rows and verdict.rule.judges != "unique"
    days = rows.days if is_across_days else verdict.days_to_report
    if rows.day and not _TEMPORARY_NAME.search(rows.day):
        dated = [day for day in days if day]
        is_open = dated and not verdict.rule.relates_rows
        listed = f"{rows.day} in (select failed_day from {FAILED_DAYS})" if is_open else on_days(rows.day, dated)
        return f"{listed} or {rows.day} is null" if None in days else listed
    day = rows.dated_by() if since else None
    return f"{day} >= {literal(since)} or {day} is null" if day else ""
