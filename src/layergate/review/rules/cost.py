"""Review rules on SQL that reads or computes more than it needs to."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache

from sqlglot import exp

from layergate.lineage.facts import ELSEWHERE, GUESSED, UNTRACED, Origin
from layergate.lineage.models import Lineage, ParsedModel
from layergate.partitions.sql.obstacles import explained
from layergate.partitions.sql.proof import prove
from layergate.partitions.sql.template import marked_call
from layergate.project.nodes import Node
from layergate.review.findings import Issue, as_code, at, rule
from layergate.review.rules.quality import parts

_OUR_DATES = ("dt", "valid_from", "valid_to")


@rule("partition-pruning", "cost")
def partition_pruning(model: ParsedModel, lineage: Lineage) -> Iterator[Issue]:
    """Without a plain filter on its partition column, every day of an input is read to use a few."""
    for table, parent, column, wrapped in _unpruned(model, lineage):
        if wrapped:
            yield (
                at(model, wrapped),
                f"{as_code(wrapped)} hides {parent.name}'s partition column. Compare `{column}` itself with a range.",
            )
        elif model.node.materialized == "incremental" and not model.node.is_microbatch and parent.loads != "keys":
            yield (
                at(model, table),
                f"This incremental model reads every day of {parent.name}. Filter `{column}`, or use layergate_days.",
            )


@rule("mixed-days", "cost")
def mixed_days(model: ParsedModel, lineage: Lineage) -> Iterator[Issue]:
    """Where a day cannot be proven to need only some days of an input, any change to that input redoes every day."""
    if model.node.loads != "days" or model.query is None:
        return
    parents = {id(table): parent for table, parent in model.tables}

    def types_of(table: exp.Table) -> Mapping[str, str]:
        shape = lineage.as_input(parents[id(table)]) if id(table) in parents else None
        is_known = shape and not shape.is_open and not parents[id(table)].files
        return (
            {name: value.type or ("date" if name in _OUR_DATES else "unknown") for name, value in shape.columns}
            if shape and is_known
            else {}
        )

    reads = prove(model.query, model.node.partition or "dt", types_of, lineage.project.dialect).reads
    if all(types_of(read.table) for read in reads) or len(reads) == 1:  # a build knows the columns that we cannot
        unproven = {id(read.table): read for read in reads if read.call is not None and read.need.obstacle}
        for read in (read for key, read in unproven.items() if key in parents):
            yield at(model, read.table), explained(parents[id(read.table)].name, read.need.obstacle)


@rule("large-scan", "cost")
def large_scan(model: ParsedModel, lineage: Lineage) -> Iterator[Issue]:
    """To read all of a growing detail table, or to pair every row with every other, gets slower each night."""
    for table, parent, column, wrapped in _unpruned(model, lineage):
        is_detail = (
            parent.materialized == "incremental" and parent.loads != "keys" and not lineage[parent].shape.is_grouped
        )
        if is_detail and not wrapped and not parent.lifecycle_days and model.node.materialized in ("table", "view"):
            fix = f"Read a summary, filter on `{column}`, or load it by day."
            yield at(model, table), f"It reads the whole history of {parent.name}, every time. {fix}"
    growing = {id(table) for table, parent in model.tables if lineage.partition(parent)}
    for join in parts(model, exp.Join):
        select = join.parent
        is_unconditional = not (join.args.get("on") or join.args.get("using") or join.args.get("method"))
        if (
            select
            and is_unconditional
            and not select.args.get("where")
            and {id(join.this), id(select.args["from_"].this)} <= growing
        ):
            yield at(model, join.this), "This pairs every row of two partitioned tables. Give the join a condition."


def _unpruned(model: ParsedModel, lineage: Lineage) -> Iterator[tuple[exp.Table, Node, str, exp.Expr | None]]:
    """Yields each read of a partitioned input that no filter narrows, and any function that hides its column."""
    filtering = [
        c
        for c in parts(model, exp.Column)
        if isinstance(c.find_ancestor(exp.Where, exp.Join, exp.Select), exp.Where | exp.Join)
    ]
    shared = [name for join in parts(model, exp.Join) for name in join.args.get("using") or ()]
    for table, parent in model.tables:
        column, select = lineage.partition(parent), table.parent_select
        if not column or parent.files or not parent.holds_rows or (select and marked_call(select) is not None):
            continue
        uses = [use for use in [*filtering, *shared] if _is(model, use, (parent.id, column))]
        wrappers = [_wrapper(use) for use in uses]
        if all(wrappers):
            yield table, parent, column, wrappers[0] if wrappers else None


def _is(model: ParsedModel, use: exp.Expr, column: Origin) -> bool:
    value = model.value(use)
    return value.cast_of == column or (column in value.origins and use.name.lower() == column[1])


def _wrapper(use: exp.Expr) -> exp.Expr | None:
    """The function or operator around a column, if any.

    Casts to dates and timestamps do not count, as DuckDB still skips blocks under them.
    """
    parent = use.parent
    while isinstance(parent, exp.Paren) or (
        isinstance(parent, exp.Cast) and parent.to.is_type(*exp.DataType.TEMPORAL_TYPES)
    ):
        parent = parent.parent
    return (
        parent
        if isinstance(parent, exp.Func | exp.Binary) and not isinstance(parent, exp.Predicate | exp.Connector)
        else None
    )


@rule("repeated-computation", "cost")
def repeated_computation(model: ParsedModel, lineage: Lineage) -> Iterator[Issue]:
    """The same join or aggregate in two models is paid for twice, and in time the two copies disagree."""
    reported = set()
    for fingerprint, part in _computations(model):
        first = _computed_in(lineage)[fingerprint][0]
        if first.id != model.node.id and id(part.parent_select) not in reported:
            reported.add(id(part.parent_select))
            what = "This join" if isinstance(part, exp.Join) else f"The aggregate {as_code(part)}, with this grouping,"
            yield at(model, part), f"{what} is also in {first.name}. Compute it once, in a model that both read."


@lru_cache(maxsize=1)
def _computed_in(lineage: Lineage) -> dict[Hashable, list[Node]]:
    """For each join and aggregate, the models that compute it, with the most upstream first."""
    found = defaultdict(list)
    for node in lineage.project.by_layer(lineage.project.nodes.values()):
        for fingerprint, _ in _computations(lineage[node]):
            found[fingerprint].append(node)
    return found


def _computations(model: ParsedModel) -> Iterator[tuple[Hashable, exp.Expr]]:
    def meaning(expression: exp.Expr) -> Hashable:
        """A key for the expression that does not depend on aliases.

        It is None if the expression reads anything but plain input columns.
        """
        if isinstance(expression, exp.Column):
            value = model.value(expression)
            origins = (
                [value.same]
                if value.same
                else [o for o in value.origins if value.null == "known" and o == value.cast_of]
            )
            return origins[0] if origins and origins[0][0] != ELSEWHERE else None
        if isinstance(expression, exp.Alias | exp.Paren | exp.Where):
            return meaning(expression.this)
        children = [meaning(child) for child in expression.iter_expressions()]
        if None in children:
            return None
        return (
            expression.key,
            expression.name if not children else "",
            frozenset(children) if isinstance(expression, exp.EQ | exp.And) else tuple(children),
        )

    for select in parts(model, exp.Select):
        shape = model.shapes.get(id(select))
        read = frozenset(parent.id for table, parent in model.tables if table.parent_select is select)
        for join in select.args.get("joins") or ():
            on, using = join.args.get("on"), join.args.get("using") or ()
            shared = tuple(model.value(name).origins - {UNTRACED, GUESSED} for name in using)
            keys = meaning(on) if on and on.find(exp.Column) else shared if all(shared) else None
            if keys:
                yield ("join", join.side, join.kind if join.kind in ("SEMI", "ANTI") else "", keys), join
        group, where = select.args.get("group"), select.args.get("where")
        if not group or not shape or (where and meaning(where) is None):
            continue
        keys = frozenset(meaning(e) for e in select.expressions if not e.find(exp.AggFunc))
        for aggregate in (e.unalias() for e in select.expressions if e.find(exp.AggFunc)):
            is_plain = bool(read) or shape.keeps_rows
            if is_plain and keys and None not in keys and (computed := meaning(aggregate)):
                yield ("aggregate", keys, shape.rows, where and meaning(where), computed), aggregate
