"""Works out what a block leaves published, and what to do next."""

import shlex
from collections.abc import Sequence
from contextlib import suppress

from layergate.engine.sql import table
from layergate.engine.warehouse import Warehouse
from layergate.errors import UserError
from layergate.gate.audit import Audit
from layergate.ledger.records import ModelResult


def what_is_kept(warehouse: Warehouse, audit: Audit) -> list[str]:
    """`warehouse` must be outside the blocked build's transaction."""
    node = audit.job.node
    if node.kind == "source":
        return ["Every model that reads this source keeps its published rows."]
    if not warehouse.exists(node.relation):
        published = "Nothing is published: this was the first build."
    elif node.materialized == "view":
        published = "The view keeps its old definition. It stores no rows, so it shows what its parents hold now."
    elif audit.job.is_one_of_many:
        published = "The published table is unchanged by this batch. Its other batches are judged on their own."
    else:
        published = f"The published table is unchanged{_newest_day(warehouse, audit)}."
    if audit.rejected:
        return [published, f"The batch is in {audit.rejected}."]
    return [published] if node.materialized == "view" else [published, "The batch was discarded."]


def next_steps(audit: Audit, result: ModelResult, flags: Sequence[str]) -> list[str]:
    node = audit.job.node
    cause = "the rule or the SQL" if any(rule.errored for rule in result.rules) else "the data or the SQL"
    selector = f"source:{node.name}+" if node.kind == "source" else f"+{node.name}+"
    if "--full-refresh" in flags:  # which is not to spread upstream
        selector = selector.removeprefix("+")
    return [f"Fix {cause}, then run:", shlex.join(["dbt", "build", "-s", selector, *flags])]


def _newest_day(warehouse: Warehouse, audit: Audit) -> str:
    node, published = audit.job.node, table(audit.job.node.relation)
    with suppress(UserError):
        if column := warehouse.columns(published).partition(node.partition):
            day = warehouse.value(f"select max({column.day(audit.job.project.config.timezone)}) from {published}")
            return f", with data up to {day}" if day and column.name not in audit.job.withheld() else ""
    return ""
