"""The dead letter: moves a candidate's failing rows to `<model>__quarantine`, inside the model's transaction."""

from collections.abc import Sequence

from layergate.engine.sql import all_of, literal, on_days, quote, quote_all, table
from layergate.engine.warehouse import Warehouse
from layergate.errors import UserError
from layergate.gate.job import Job
from layergate.rules.domain import Domain, Rows
from layergate.rules.verdict import Verdict

QUARANTINE = "__quarantine"
ROW = quote("layergate row")
OWN_COLUMNS = ("_rule", "_run", "_quarantined_at", "_day")


class Quarantine:
    def __init__(self, warehouse: Warehouse, job: Job, candidate: Rows, day: str | None) -> None:
        assert job.audit_table
        self._warehouse, self._job, self._candidate = warehouse, job, candidate
        self._relation = job.audit_table(QUARANTINE)
        self._day = f"coalesce({day}, {literal(job.business_day)})" if day else literal(job.business_day)
        if taken := [name for name in ("rowid", *OWN_COLUMNS) if name in candidate.columns]:
            raise UserError(f"A model that quarantines cannot have a column `{taken[0]}`. Rename it.")

    def numbered_copy(self) -> str:
        """The whole batch with each row's id, to judge and to show after the candidate has lost rows."""
        return self._warehouse.keep(f"select *, rowid as {ROW} from {self._candidate.source}")

    def take(self, verdicts: Sequence[Verdict], *, replaces: bool) -> int:
        """`verdicts` were reached on the numbered copy, or found no rows. Returns how many rows were set aside."""
        warehouse, source, held = self._warehouse, self._candidate.source, table(self._relation)
        failing = [f"select {ROW}, {literal(v.rule.id)} as id {v.offending}" for v in verdicts if v.unexpected]
        every = " union all ".join(failing) or f"select 0::bigint as {ROW}, '' as id where false"
        marked = f"(select {ROW}, string_agg(id, ', ' order by id) as _rule from ({every}) group by 1)"
        rows = warehouse.keep(
            f"select batch.*, marked._rule, {literal(self._job.run)} as _run, now() as _quarantined_at, "
            f"{self._day} as _day from {source} as batch join {marked} as marked on batch.rowid = marked.{ROW}"
        )
        count = warehouse.value(f"select count(*) from {rows}")
        if replaces or not warehouse.exists(self._relation):
            warehouse.run(f"create or replace table {held} as from {rows}")
        else:
            self._add(held, rows)
        warehouse.run(f"delete from {source} where rowid in (select {ROW} from {marked})")
        return count

    def _add(self, held: str, rows: str) -> None:
        """What the batch brings again replaces what was held of it: a rerun doubles nothing, a repair clears it."""
        warehouse = self._warehouse
        if not warehouse.columns(rows).types.items() <= warehouse.columns(held).types.items():
            warehouse.run(f"create or replace table {held} as from {held} union all by name (from {rows} limit 0)")
        if replaced := self._replaced():
            warehouse.run(f"delete from {held} where {replaced}")
        else:  # an append has no way to tell a row again but by its values
            names = self._candidate.columns.names
            numbered = f"select *, row_number() over (partition by {quote_all(names)}) as {ROW}"
            same = all_of(*(f"new.{name} is not distinct from old.{name}" for name in [*map(quote, names), ROW]))
            unseen = f"({numbered} from {rows}) new anti join ({numbered} from {held}) old on {same}"
            rows = f"(select * exclude ({ROW}) from {unseen})"
        warehouse.run(f"insert into {held} by name from {rows}")

    def _replaced(self) -> str | None:
        job = self._job
        if job.node.loads == "days":
            return on_days("_day", job.owed or ())
        if job.microbatch:
            return job.microbatch
        domain = Domain(self._warehouse, self._candidate, is_sql=True)
        keys = [domain.value(key).sql for key in job.node.unique_key]
        if not keys:
            return None
        sent = ", ".join(f'{key} as "layergate key {i}"' for i, key in enumerate(keys))
        same = all_of(*(f'{key} is not distinct from "layergate key {i}"' for i, key in enumerate(keys)))
        return f"exists (select 1 from (select {sent} from {self._candidate.source}) where {same})"
