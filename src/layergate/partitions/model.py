"""Analyses a loaded model's SQL to find which tables it reads by day, and which it reads whole."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from layergate.errors import UserError
from layergate.partitions.hooks import HookEffects, hook_effects
from layergate.partitions.sql.calls import Binding, Call, Days, Files
from layergate.partitions.sql.fingerprint import sql_fingerprint
from layergate.partitions.sql.input_days import with_input_days
from layergate.partitions.sql.keyed import Keyed
from layergate.partitions.sql.macros import are_plain
from layergate.partitions.sql.obstacles import MACRO, NO_CALENDAR, NOT_DECLARED, UNREADABLE
from layergate.partitions.sql.proof import Lookup, Proof, Read, prove
from layergate.partitions.sql.summaries import Mirror
from layergate.partitions.sql.template import Template, marked_call, marked_rows, placeholder_of
from layergate.partitions.surroundings import Surroundings, reads_clock, surroundings_of
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.warehouse.columns import Columns
from layergate.warehouse.statements import called_names
from layergate.warehouse.tree import column, raw, tree

_ALONE = (
    "layergate_current_rows and layergate_zipper must be the whole of their model. "
    "Move the other SQL to the model of the changes, or to a model that reads this one."
)


@dataclass(frozen=True)
class Table:
    name: str
    sql: str
    """The table as it is written after `from`, in the engine's own dialect."""
    node: Node | None = field(default=None, compare=False)
    """Its dbt node, or None if the SQL names the table without `ref` or `source`."""

    @property
    def declared_partition(self) -> str | None:
        return self.node.partition if self.node else None


@dataclass(frozen=True)
class DailyInput:
    table: Table
    binding: Binding
    call: int
    gives_days: bool
    """Whether each day of this input is a day of the model, even if the model gets no rows for it."""


@dataclass(frozen=True)
class Join:
    """One way in which the rows of a day look up a table that is read whole."""

    facts: Table
    binding: Binding
    foreign_key: str
    key: str
    columns: frozenset[str]


@dataclass(frozen=True)
class Model:
    node: Node
    template: Template
    fingerprint: str
    daily: Sequence[DailyInput]
    whole: Mapping[Table, str]
    """The tables that every day needs in full, each with the reason."""
    filters: Mapping[int, DailyInput]
    """The macro calls, by position, whose input can be filtered to the days being built."""
    direct_inputs: Mapping[int, Table]
    """The input table of each macro call, by position. A call that reads an ephemeral model has none."""
    traces_day: bool
    """Whether each row takes its day from an input's column. If not, no input row can be assigned to a day."""
    knows_all_days: bool
    """Whether the model can have rows only on days that its daily inputs have."""
    restate_days: int | None
    """How many of the newest days are rebuilt when the SQL or a whole table changes. None means all of them."""
    is_parsed: bool
    """Whether its SQL could be parsed."""
    hooks: HookEffects
    surroundings: Surroundings
    joins: Mapping[Table, Sequence[Join]]
    """The whole tables that are read in no other way."""

    @property
    def reads_unknown(self) -> bool:
        """Whether it may read something that cannot be checksummed before the build."""
        return not self.is_parsed or self.hooks.is_unknown

    @property
    def is_understood(self) -> bool:
        """Whether the proof could follow its SQL. If not, it may or may not keep each row's day."""
        return not {UNREADABLE, MACRO} & {*self.whole.values()} and self.is_parsed

    @property
    def keyed(self) -> Keyed | None:
        return next((call for call in self.template.calls if isinstance(call, Keyed)), None)

    @property
    def day_column(self) -> str:
        """The column of its table that holds the day of each row, or on which each version arrived."""
        return self.keyed.added_columns[0] if self.keyed else self.node.partition or "dt"

    @property
    def tables(self) -> set[Table]:
        return {*self.whole, *(read.table for read in self.daily)}

    @property
    def kind(self) -> str:
        return type(self.keyed).__name__ if self.keyed else "Days"

    def oldest_used(self, day: date) -> dict[str, date]:
        """Returns the oldest day of each input that `day` reads, for a day that has no record of it."""
        return {r.table.name: day - timedelta(r.binding.before) for r in self.daily if not r.binding.until}

    @property
    def unproven(self) -> dict[Table, str]:
        """The tables that a macro was asked to read by day but that must be read whole, each with the reason."""
        return {table: reason for table, reason in self.whole.items() if reason != NOT_DECLARED}


def analyse(
    project: Project,
    node: Node,
    template: Template,
    columns_of: Callable[[Table], Columns | None],
    macros_of: Callable[[Set[str]], Iterable[str]] = lambda names: (),
) -> Model:
    """`macros_of` gives the bodies of the stored macros that calls of these names can reach."""
    keyed = next((call for call in template.calls if isinstance(call, Keyed)), None)
    if keyed and len(template.calls) > 1:
        raise UserError(_ALONE)
    inputs = template.resolve_deferred(project.inputs(node))
    template = with_input_days(template, lambda sql: columns_of(Table(sql, sql)), project.config.timezone)
    query = _parsed(template)

    def table_of(found: exp.Table) -> Table:
        return _resolved(found, [node, *inputs], template.dialect.name)

    def types_of(found: exp.Table) -> Mapping[str, str]:
        return columns.types if (columns := columns_of(table_of(found))) else {}

    day = keyed.day if keyed else node.partition or "dt"
    proof = prove(query or _stand_in(template, inputs), day, types_of, template.dialect.name)
    hooks = hook_effects(template, node.relation, [read.table for read in proof.reads])
    computes = hooks.writes or any(not isinstance(call, Days | Files) for call in template.calls)
    surroundings = surroundings_of(query, template.outline(), template.dialect.name, computes)
    if not _calls_plain_macros(surroundings.calls, hooks, macros_of, template.dialect.name):
        proof = Proof([replace(read, need=read.need.without_binding(MACRO)) for read in proof.reads], traces_day=False)
    reads = [(table_of(read.table), _through_call(read, template.calls)) for read in proof.reads]
    reads = [(table, read) for table, read in reads if table.node is not node]
    traces_day = proof.traces_day and all(read.need.binding for _, read in reads if read.need.gives_day)
    knows_all_days = traces_day and all(read.call is not None for _, read in reads if read.need.gives_day)

    daily: list[DailyInput] = []
    whole: dict[Table, str] = {}
    for table, read in reads:
        need = read.need
        if need.binding and need.binding.until and not need.gives_day and not knows_all_days:
            need = need.without_binding(NO_CALENDAR)
        is_joined_to_changes = keyed and not need.binding and not (table.node and table.node.loads == "days")
        if read.call is None or is_joined_to_changes:
            whole.setdefault(table, NOT_DECLARED)
            continue
        if need.obstacle:
            whole[table] = need.obstacle if query else UNREADABLE
        call = template.calls[read.call]
        if binding := need.binding or _declared_binding(call, table, columns_of(table)):
            is_exact = bool(need.binding) and (need.gives_day or not (binding.before or binding.until))
            daily.append(DailyInput(table, binding, read.call, is_exact or bool(keyed)))
    for found in hooks.reads:
        whole.setdefault(table_of(found), NOT_DECLARED)
    restate = node.restate or ("none" if template.is_volatile or (query and reads_clock(query)) else "all")
    return Model(
        node,
        template,
        sql_fingerprint(template, node, inputs, hooks.shaping),
        list(dict.fromkeys(daily)),
        whole,
        dict(_filters(reads)),
        {read.call: table for table, read in reads if read.call is not None and _is_direct(read)},
        traces_day,
        knows_all_days,
        None if keyed or restate == "all" else 0 if restate == "none" else int(restate.removesuffix("d")),
        is_parsed=query is not None,
        hooks=hooks,
        surroundings=surroundings,
        joins=_joins(reads, template.calls, table_of) if knows_all_days and not (keyed or hooks.is_active) else {},
    )


def _joins(
    reads: Sequence[tuple[Table, Read]], calls: Sequence[Call], table_of: Callable[[exp.Table], Table]
) -> dict[Table, list[Join]]:
    def join(lookup: Lookup | None) -> Join | None:
        binding = _through_call(lookup.facts, calls).need.binding if lookup else None
        if not lookup or not binding or binding.until:
            return None
        return Join(table_of(lookup.facts.table), binding, lookup.foreign_key, lookup.key, lookup.columns)

    found = [(table, join(read.lookup)) for table, read in reads]
    others = {table for table, each in found if not each}
    return {table: [each for own, each in found if own == table and each] for table, _ in found if table not in others}


def _calls_plain_macros(
    calls: Set[str], hooks: HookEffects, macros_of: Callable[[Set[str]], Iterable[str]], dialect: str
) -> bool:
    """A macro that the header or a hook creates is not in the warehouse yet."""
    created = hooks.macros if calls & hooks.defines else ()
    names = {*calls, *(name for sql in created for name in called_names(sql, dialect))} - hooks.defines
    return are_plain([*created, *macros_of(names)], dialect)


def _parsed(template: Template) -> exp.Expr | None:
    """Parses the model's SQL, or returns None. For current rows and zippers it parses only the query of the changes."""

    def outline(position: int, call: Call) -> exp.Expr:
        rows = marked_rows(call, position)
        if not isinstance(call, Keyed):
            return call.traced(rows)
        day, op, order = column(call.day), call.op, call.position
        return tree("select $day, $op as op, $order as place from $rows", day=day, op=op, order=order, rows=rows)

    try:
        if isinstance(template.calls[0], Keyed):
            bare = sqlglot.parse_one(template.text, dialect=template.dialect.name)
            bare.set("with_", None)
            if bare.sql(comments=False).lower() != placeholder_of(0):
                raise UserError(_ALONE)
        query = sqlglot.parse_one(template.sketched(outline), dialect=template.dialect.name)
    except (SqlglotError, RecursionError):
        return None
    return query if isinstance(query, exp.Query | exp.Pivot) else None


def _stand_in(template: Template, inputs: Sequence[Node]) -> exp.Expr:
    """Makes a query that reads every input whole, to analyse in place of SQL that cannot be parsed."""
    sources = []
    for parent in inputs:
        calls = (i for i, call in enumerate(template.calls) if parent.in_sql in call.input or isinstance(call, Keyed))
        rows = [marked_rows(Call(input=parent.in_sql), position) for position in calls]
        sources += rows or [tree("select * from $table", table=raw(parent.in_sql))]
    listed = ", ".join(f"({source.sql()}) as input_{i}" for i, source in enumerate(sources))
    return sqlglot.parse_one(f"select 1 from {listed}" if listed else "select 1", dialect=template.dialect.name)


def _resolved(found: exp.Table, nodes: Sequence[Node], dialect: str) -> Table:
    name = exp.Table(this=found.this.copy(), db=found.args.get("db"), catalog=found.args.get("catalog"))
    for node in nodes:
        own = (node.relation.database, node.relation.schema, node.relation.name)
        written = (found.catalog or own[0], found.db, found.name)
        is_named = all(str(a).lower() == str(b).lower() for a, b in zip(own, written, strict=True))
        if is_named or (node.kind == "source" and not found.db and found.this == _external(node.in_sql, dialect)):
            return Table(node.name, node.in_sql, node)
    return Table(name.sql(dialect), name.sql(dialect))


def _external(location: str, dialect: str) -> exp.Expr | None:
    """Parses a source's external location, which can be a file or a call such as `read_csv(...)`."""
    try:
        return sqlglot.parse_one(f"select 1 from {location}", dialect=dialect).args["from_"].this.this
    except SqlglotError:
        return None


def _is_direct(read: Read) -> bool:
    """Whether the table is a call's input itself, and not read by an ephemeral model that is."""
    select = read.table.parent_select
    return select is not None and marked_call(select) is not None


def _through_call(read: Read, calls: Sequence[Call]) -> Read:
    if read.call is None or not read.need.binding:
        return read
    call = calls[read.call]
    binding = None if isinstance(call, Mirror) and not _is_direct(read) else call.reach(read.need.binding)
    return replace(read, need=replace(read.need, binding=binding) if binding else read.need.without_binding(UNREADABLE))


def _declared_binding(call: Call, table: Table, columns: Columns | None) -> Binding | None:
    """Takes the day column from the macro's arguments or the table's partition, when the proof found none."""
    if columns is None:
        return Binding(table.node.partition or "dt") if table.node else None
    declared = call.by if isinstance(call, Days) and call.by in (*columns.names, *columns.types) else None
    found = columns.partition(declared or table.declared_partition)
    return Binding(found.name.lower(), call.before if isinstance(call, Days) else 0) if found else None


def _filters(reads: Sequence[tuple[Table, Read]]) -> Iterator[tuple[int, DailyInput]]:
    """Yields the calls whose input can be filtered by day. If a call is used twice, its filter must suit both uses."""
    for position in {read.call for _, read in reads if read.call is not None}:
        uses = [(table, read) for table, read in reads if read.call == position]
        bindings = [read.need.binding for _, read in uses if read.need.binding and not read.need.obstacle]
        is_alike = len({(binding.column, binding.until, binding.is_cast) for binding in bindings}) == 1
        if is_alike and len(bindings) == len(uses) and all(_is_direct(read) for _, read in uses):
            widest = max(bindings, key=lambda binding: binding.before)
            yield position, DailyInput(uses[0][0], widest, position, gives_days=False)
