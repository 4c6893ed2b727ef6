"""Fills in the large values that Debezium leaves out of an update, such as PostgreSQL's TOAST, from earlier changes.

This happens in the buffer, before any model can rename or transform the column. It is the one way in which a buffer's
day depends on earlier days, so those days are redone together.
"""

import json
from collections.abc import Sequence
from datetime import date

import sqlglot
from sqlglot import exp

from layergate.errors import Location
from layergate.landing.feed import Problem, placeholders
from layergate.partitions.dependent_days import LEAVES_OUT
from layergate.partitions.outlook import Outlook
from layergate.partitions.sql.changes import KeyedCall, Log
from layergate.partitions.sql.template import placeholder_of
from layergate.project.files import CHANGE_TYPE, ROWS_PER_FILE
from layergate.project.nodes import ColumnDoc
from layergate.text import folded
from layergate.warehouse.base import Warehouse
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import among, literal, on_days, quote, quote_all
from layergate.warehouse.tree import raw, tree

_FIX = "Write the value into this line. To keep it from happening again on PostgreSQL, set REPLICA IDENTITY to FULL."
_NOT_HELD = f"and the buffer has no earlier value for its key. {_FIX}"
_NOT_PLAIN = (
    "and only a buffer that selects `*` and keeps every row can supply it. Move the buffer's other SQL to the model "
    "that reads it."
)
_ARCHIVED = (
    "and an earlier day now gives it another value, but this file is gone. Put back the files of its day, so that it "
    "can be loaded again."
)


class UnchangedValues:
    """Fills the values in inside the embedded DuckDB, and downloads stored changes only if it needs them."""

    def __init__(self, warehouse: Warehouse, embedded: DuckDB, outlook: Outlook, landed: str) -> None:
        self._stored, self._warehouse = warehouse, embedded
        assert outlook.landed and outlook.landed.source.files
        self._outlook, self._landed = outlook, landed
        self._columns, self._spec = outlook.landed.source.columns, outlook.landed.source.files
        self._day = outlook.model.node.partition or "dt"
        names = [(name, column) for column in self._columns for name in (*column.reading.aliases, column.name)]
        known = {folded(name): column for name, column in names} | dict(names)
        self._key = [known.get(name) or known[folded(name)] for name in self._spec.key]
        self._first = min(outlook.plan.redo, default=date.max)

    def fill(self) -> tuple[str, list[Problem]]:
        """Returns the landed rows with their values filled in, and a problem for the updates that have none."""
        warehouse, day = self._warehouse, quote(self._day)
        later = [
            f"(from {change_table} where {day} >= {literal(self._first)})"
            for change_table in self._outlook.change_tables
        ]
        lists = "select distinct substr(_change.digest, strpos(_change.digest, '[')) from {} where " + LEAVES_OUT
        places = [(warehouse, self._landed), *((self._stored, rows) for rows in later)]
        listed = "".join(found for database, rows in places for (found,) in database.rows(lists.format(rows)))
        fields = [field for field in self._columns if _as_listed(field) in listed]
        if fields:  # the loader's view cannot be updated
            self._landed = warehouse.create_temp_table(f"from {self._landed}")
        problems = []
        for field in fields:
            with warehouse.scratch():
                problems += self._fill(field)
        return self._landed, sorted(problems, key=lambda problem: problem.day)

    def _fill(self, field: ColumnDoc) -> list[Problem]:
        warehouse, day = self._warehouse, quote(self._day)
        if not self._is_plain():
            wanting = f"select {day} as _lg_day, _change.seq as _lg_seq, _file from {self._landed}"
            return self._problems(field, f"({wanting} where {_leaves_out(field)})", "true", _NOT_PLAIN)
        keys = [f"k{position}" for position in range(len(self._key))]
        found = warehouse.create_temp_table(self._values(field, keys))
        same_key = " and ".join(f"landed.{quote(f.name)} = found.{k}" for f, k in zip(self._key, keys, strict=True))
        warehouse.run(
            f"update {self._landed} as landed set {quote(field.name)} = found.held from {found} as found "
            f"where found.is_landed and landed.{day} = found._lg_day and landed._change.seq = found._lg_seq "
            f"and landed._change.op = 'upsert' and {same_key}"
        )
        return [
            *self._problems(field, found, "is_landed and is_applied and held is null", _NOT_HELD),
            *self._problems(field, found, "not is_landed and is_applied and held is distinct from v", _ARCHIVED),
        ]

    def _values(self, field: ColumnDoc, keys: Sequence[str]) -> str:
        """Selects each change that leaves the column out, with the key's value at that time as `held`."""
        call, listed = KeyedCall(input="", key=list(keys), day="day"), ", ".join(keys)
        changes = call.changes(raw(f"({self._history(field)})"))
        log = Log(call, changes, [*keys, "v", "_file", "is_landed", "is_wanted"])
        touched = tree(
            "select distinct $keys, $start as _lg_start from $changes where is_wanted",
            keys=call.keys,
            start=date.min,
            changes=changes,
        )
        # A delete has no value, and so ends the one before it. A redelivery gets the value of its original.
        return f"""select * replace (if(_lg_is_redelivered, first(held) over same_message, held) as held) from (
                select
                    *,
                    not _lg_is_redelivered and not _lg_is_stale as is_applied,
                    (last_value(
                        case when _lg_is_stale then null when _lg_op = 'delete' then [null]
                            when not is_wanted then [v] end
                        ignore nulls
                    ) over (partition by {listed}, _lg_is_redelivered order by _lg_place))[1] as held
                from ({self._warehouse.sql(log.ordered(touched))})
            )
            where _lg_op = 'upsert'
            window same_message as (partition by {listed}, _lg_message order by _lg_day, _lg_seq)
            qualify is_wanted"""

    def _history(self, field: ColumnDoc) -> str:
        """The landed changes and the stored ones that stay, with the column as `v`."""
        plan, day = self._outlook.plan, quote(self._day)
        assert self._outlook.landed
        carried = [
            n for d, delivery in self._outlook.landed.deliveries.items() if d in plan.redo for n in delivery.carried
        ]
        stays = f"({on_days(day, plan.kept)} or {among('_file', map(literal, carried))})"
        landed = self._rows(self._landed, field)
        parts = [f"{landed}, true as is_landed, {_leaves_out(field)} as is_wanted from {self._landed}"]
        for change_table in (self._fetched(change_table, field) for change_table in self._outlook.change_tables):
            rows, is_wanted = (
                self._rows(change_table, field),
                f"{_leaves_out(field)} and {day} >= {literal(self._first)}",
            )
            parts.append(f"{rows}, false, {is_wanted} from {change_table} where {stays}")
            if self._outlook.state.cutoff > date.min:  # a key's oldest row may be all that is left of an expired value
                keys = ", ".join(self._cell(change_table, key) for key in self._key)
                is_oldest = f"row_number() over (partition by {keys} order by {day}, _change.seq) = 1"
                oldest = f"{rows}, false, false from {change_table} qualify {is_oldest} and {_leaves_out(field)}"
                before = f"{literal(date.min)} as day, struct_update(_change, digest := null::varchar) as _change"
                parts.append(f"select * replace ({before}) from ({oldest})")
        return " union all ".join(parts)

    def _fetched(self, change_table: str, field: ColumnDoc) -> str:
        fields = [*self._key, field]
        needed = {folded(name) for each in fields for name in (each.name, *each.reading.aliases)}
        names = [name for name in self._stored.columns(change_table).names if folded(name) in needed]
        selected = quote_all(dict.fromkeys([*names, self._day, "_file", "_change"]))
        rows = self._stored.download(f"(select {selected} from {change_table})", self._warehouse)
        return f"(select * replace (_change::{CHANGE_TYPE} as _change) from {rows})"

    def _rows(self, change_table: str, field: ColumnDoc) -> str:
        """Returns the select list for a table's changes. A Debezium placeholder that 0.2.0 stored becomes NULL."""
        keys = (f"{self._cell(change_table, key)} as k{position}" for position, key in enumerate(self._key))
        value = self._cell(change_table, field)
        value = f"case when not {among(f'{value}::varchar', map(literal, placeholders()))} then {value} end"
        return f"select {', '.join(keys)}, {value} as v, {quote(self._day)}::date as day, _file, _change"

    def _cell(self, change_table: str, field: ColumnDoc) -> str:
        """Returns SQL for a column in its present type, whether the table has it under its present name or an alias."""
        held = {folded(name): quote(name) for name in self._warehouse.columns(change_table).names}
        name = next((held[folded(n)] for n in (field.name, *field.reading.aliases) if folded(n) in held), "null")
        return f"try_cast({name} as {field.type})"

    def _is_plain(self) -> bool:
        """Whether the buffer stores each change as it was read."""
        try:
            query = sqlglot.parse_one(self._outlook.model.template.text, dialect=self._stored.dialect.name)
        except sqlglot.errors.SqlglotError:
            return False
        clauses = {name for name, value in query.args.items() if value}
        return (
            clauses == {"expressions", "from_"}
            and exp.Star() in query.expressions
            and query.args["from_"].this.unnest().sql() == sqlglot.parse_one(placeholder_of(0)).sql()
        )

    def _problems(self, field: ColumnDoc, rows: str, condition: str, why: str) -> list[Problem]:
        tally = f"select _lg_day, _file, min(_lg_seq) % {ROWS_PER_FILE}, count(*) from {rows} where {condition}"
        text, folder = (
            f"This update leaves out the value of `{field.name}`, {why}",
            self._spec.folder.rstrip("/"),
        )
        return [
            Problem(day, Location(f"{folder}/{file}", line), text, rows=count)
            for day, file, line, count in self._warehouse.rows(f"{tally} group by all order by all")
        ]


def _as_listed(field: ColumnDoc) -> str:
    return json.dumps(field.name, ensure_ascii=False)


def _leaves_out(field: ColumnDoc) -> str:
    return f"coalesce(contains(_change.digest, {literal(_as_listed(field))}), false)"
