"""Pushes "the rows of one day" through one SELECT, to the tables in its FROM."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from layergate.partitions.sql import obstacles
from layergate.partitions.sql.calls import Binding
from layergate.partitions.sql.comparisons import Term, bounds, conjuncts, days_in, equalities, term


@dataclass(frozen=True)
class Need:
    """What one day of the model needs of a query's rows."""

    binding: Binding | None
    """How the rows are tied to the day, or None if they are not."""
    obstacle: str = ""
    """Why the day needs all the rows. If there is a binding too, rows keep their day but depend on other days."""
    gives_day: bool = False
    """Whether the model's rows take their day from these rows."""

    def with_obstacle(self, obstacle: str) -> "Need":
        return replace(self, obstacle=self.obstacle or obstacle)

    def without_binding(self, obstacle: str) -> "Need":
        return Need(None, self.obstacle or obstacle, self.gives_day)

    def on(self, found: Term) -> "Need":
        assert self.binding
        is_cast = self.binding.is_cast or found.is_cast
        return replace(self, binding=replace(self.binding, column=found.column.name, is_cast=is_cast))


def sources_of(select: exp.Select) -> list[exp.Expr]:
    first = select.args.get("from_")
    return [*([first.this] if first else []), *(join.this for join in _joins(select))]


def push(select: exp.Select, need: Need) -> Mapping[str, Need]:
    """Returns what the day needs of each source that it reaches, by alias. `need` must have a binding."""
    assert need.binding
    day = _projection(select, need.binding.column)
    if day is None:
        return {}
    if obstacle := _mixing(select):
        need = need.with_obstacle(obstacle)
    if need.binding and need.binding.until:
        return _push_versions(select, need, day)
    if any(join.side in ("RIGHT", "FULL") for join in _joins(select)):
        columns = _coalesced_days(select, day)
        need = _through_windows(select, need, [], day)
        return {column.table: need.on(Term(column)) for column in columns}
    found = term(day)
    if not found or found.offset or found.column.table in _optional(select):
        return {}
    need = _through_windows(select, need, _same_day(select, found), day).on(found)
    return _through_joins(select, found, need)


def _joins(select: exp.Select) -> Sequence[exp.Join]:
    return select.args.get("joins") or ()


def _projection(select: exp.Select, name: str) -> exp.Expr | None:
    for projection in select.expressions:
        if projection.alias_or_name == name:
            return projection.unalias().unnest()
    sources = sources_of(select)  # a star is left only where a table's columns are unknown, as in a review
    is_passed = len(sources) == 1 and any(projection.is_star for projection in select.expressions)
    return exp.column(name, sources[0].alias_or_name) if is_passed else None


def _mixing(select: exp.Select) -> str:
    group = select.args.get("group")
    if group and (group.find(exp.Rollup, exp.Cube, exp.GroupingSets) is not None):
        return obstacles.ROLLUP
    if any(join.method == "POSITIONAL" for join in _joins(select)):
        return obstacles.NOT_JOINED
    return ""


def _optional(select: exp.Select) -> set[str]:
    """The sources that a row of the result need not match."""
    return {j.this.alias_or_name for j in _joins(select) if j.side or j.kind in ("SEMI", "ANTI") or j.method == "ASOF"}


def _conditions(select: exp.Select) -> Iterator[tuple[exp.Expr | None, set[str]]]:
    """Each condition, with the sources whose rows it can rule out."""
    nearest = {join.this.alias_or_name for join in _joins(select) if join.method == "ASOF"}
    everyone = {source.alias_or_name for source in sources_of(select)} - nearest
    optional, where = _optional(select), select.args.get("where")
    for join in _joins(select):
        alias, on = join.this.alias_or_name, join.args.get("on")
        if alias in nearest:  # without its other rows, it would match another
            on = exp.and_(exp.true(), *(part for part in conjuncts(on) if isinstance(part, exp.EQ)))
        yield on, {alias} if alias in optional else everyone
    yield where and where.this, everyone


def _same_day(select: exp.Select, day: Term) -> list[Term]:
    """The columns that fall on the result's day in every row."""
    inner = [join.args.get("on") for join in _joins(select) if join.this.alias_or_name not in _optional(select)]
    pairs, same = [pair for on in inner for pair in equalities(on)], [day]
    for known in same:  # grows as it is walked
        same += [b for a, b in pairs if a.place == known.place and not a.is_zoned and not b.is_zoned and b not in same]
    return same


def _through_windows(select: exp.Select, need: Need, same: Sequence[Term], day: exp.Expr) -> Need:
    """Allows for windows and `distinct on`, which must stay within a day or reach back a known number of days."""
    assert need.binding
    is_cast = need.binding.is_cast or any(known.is_cast for known in same[:1])

    def is_day(node: exp.Expr) -> bool:
        found = term(node)
        if not found or found.offset or (found.is_zoned and found.is_cast and not is_cast):
            return node.unnest() == day
        return any(found.place == known.place for known in same)

    distinct = select.args.get("distinct")
    if distinct and (on := distinct.args.get("on")) and not any(map(is_day, on.expressions)):
        need = need.with_obstacle(obstacles.DISTINCT_ON)
    definitions, reach = {window.name: window for window in select.args.get("windows") or ()}, 0
    for window in select.find_all(exp.Window):
        if window.parent_select is not select or window.arg_key == "windows":
            continue
        parts = [window, *([definitions[window.alias]] if window.alias in definitions else [])]
        if any(is_day(key) for part in parts for key in part.args.get("partition_by") or ()):
            continue
        order, frame = (next(filter(None, (part.args.get(key) for part in parts)), None) for key in ("order", "spec"))
        key = order.expressions[0] if order and len(order.expressions) == 1 else None
        found = key and not key.args.get("desc") and is_day(key.this) and term(key.this)
        days = _days_back(frame) if found and found.is_ordered_by_day and frame else None
        if days is None:
            return need.with_obstacle(obstacles.WINDOW)
        reach = max(reach, days)
    return replace(need, binding=need.binding and need.binding.widened(reach))


def _days_back(frame: exp.Expr) -> int | None:
    end = frame.args.get("end") or "current row"
    ends_by_now = str(end).upper() == "CURRENT ROW" or frame.text("end_side").upper() == "PRECEDING"
    start = frame.args.get("start")
    is_range = frame.text("kind").upper() == "RANGE" and frame.text("start_side").upper() == "PRECEDING"
    return days_in(start) if is_range and ends_by_now and isinstance(start, exp.Expr) else None


def _through_joins(select: exp.Select, day: Term, need: Need) -> Mapping[str, Need]:
    needs, known = {day.column.table: need}, [(day, need)]
    for ours, its_need in known:  # grows as it is walked
        for condition, sources in _conditions(select):
            for theirs, binding in _tied_to(select, condition, ours, its_need):
                alias = theirs.column.table
                if alias in sources and alias not in needs:
                    needs[alias] = Need(binding, need.obstacle)
                    known += [] if binding.until else [(theirs, needs[alias])]
    return needs


def _tied_to(select: exp.Select, on: exp.Expr | None, ours: Term, need: Need) -> Iterator[tuple[Term, Binding]]:
    """The columns whose day a condition ties to that of `ours`: as equal, within a window, or as of it."""
    assert need.binding
    before, is_cast = need.binding.before, need.binding.is_cast

    def is_ours(found: Term) -> bool:
        return found.place == ours.place and (not found.is_zoned or (found.is_cast and is_cast))

    for left, right in equalities(on):
        if is_ours(left) and (right.is_cast or not right.is_zoned):
            yield right, Binding(right.column.name, before, is_cast=right.is_cast)
        elif left.place == ours.place and left.is_zoned and right.is_zoned and not (left.is_cast or right.is_cast):
            yield right, Binding(right.column.name, before, is_cast=is_cast)
    earlier = [bound for bound in bounds(on) if is_ours(bound.high) and bound.lead <= 0]
    later = [bound for bound in bounds(on) if is_ours(bound.low)]
    for start, end in ((start, end) for start in earlier for end in later):
        theirs, until = start.low, end.high
        if theirs.place == until.place and theirs.is_cast == until.is_cast:
            yield theirs, Binding(theirs.column.name, before + max(end.lead, 0), is_cast=theirs.is_cast)
        elif theirs.column.table == until.column.table and end.lead == -1 and _can_be_validity(theirs, until):
            is_exact = end.is_strict or end.low.is_date
            reads_until = not is_exact or _uses(select, until.column) > 1
            yield theirs, Binding(theirs.column.name, before, until.column.name, reads_until)


def _can_be_validity(*columns: Term) -> bool:
    return all(found.is_date and not found.is_cast for found in columns)


def _uses(select: exp.Select, wanted: exp.Column) -> int:
    """How often a SELECT names a column. A whole row, or a pattern of columns, counts as many times."""
    own = [select.args.get("with_"), *(source for source in sources_of(select) if source.alias_or_name == wanted.table)]
    nodes = list(select.walk(prune=lambda node: any(node is part for part in own)))
    stars = (node for node in nodes if isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count))
    if any(isinstance(node, exp.Columns | exp.TableColumn) for node in nodes) or any(stars):
        return 2
    return sum(
        isinstance(node, exp.Column) and (node.table, node.name) == (wanted.table, wanted.name) for node in nodes
    )


def _push_versions(select: exp.Select, need: Need, start: exp.Expr) -> Mapping[str, Need]:
    """Pushes an as-of need down, which is possible only through a SELECT that passes rows on one by one."""
    assert need.binding and need.binding.until
    end = _projection(select, need.binding.until)
    is_plain = not _joins(select) and not any(select.args.get(clause) for clause in ("group", "distinct", "qualify"))
    is_plain = is_plain and not any(projection.find(exp.Window, exp.AggFunc) for projection in select.expressions)
    if not (is_plain and isinstance(start, exp.Column) and isinstance(end, exp.Column) and start.table):
        return {}
    uses = sum(use.name == end.name and use.parent_select is select for use in select.find_all(exp.Column))
    reads_until = need.binding.reads_until or uses > 1 or bool(select.find(exp.Columns, exp.TableColumn))
    binding = replace(need.binding, column=start.name, until=end.name, reads_until=reads_until)
    return {start.table: replace(need, binding=binding)}


def simplify_using(select: exp.Select) -> None:
    """sqlglot writes a column of `using` as a coalesce of its sides. Without a right or full join, it is the first."""
    if any(join.side in ("RIGHT", "FULL") for join in _joins(select)):
        return
    for join in _joins(select):
        for part in conjuncts(join.args.get("on")):
            pair = [*_coalesced(part.this), *_coalesced(part.expression)] if isinstance(part, exp.EQ) else []
            if len(pair) != 2 or pair[1].table != join.this.alias_or_name or pair[0].table == pair[1].table:
                continue
            for coalesce in [found for found in select.find_all(exp.Coalesce) if found.parent_select is select]:
                if _coalesced(coalesce)[:2] == pair:
                    coalesce.set("expressions", coalesce.expressions[1:])
                    coalesce.replace(coalesce if coalesce.expressions else coalesce.this)


def _coalesced_days(select: exp.Select, day: exp.Expr) -> list[exp.Column]:
    """Returns the day columns if all the tables are full-joined on the day, as by `using (dt)`, or else none."""
    columns, sources = _coalesced(day), [source.alias_or_name for source in sources_of(select)]
    if [column.table for column in columns] != sources or any(Term(column).is_zoned for column in columns):
        return []
    for position, join in enumerate(_joins(select), start=1):
        wanted = [columns[:position], [columns[position]]]
        equal = [part for part in conjuncts(join.args.get("on")) if isinstance(part, exp.EQ)]
        sides = [[_coalesced(part.this), _coalesced(part.expression)] for part in equal]
        if join.side != "FULL" or (wanted not in sides and wanted[::-1] not in sides):
            return []
    return columns


def _coalesced(node: exp.Expr) -> list[exp.Column]:
    node = node.unnest()
    parts = [node.this, *node.expressions] if isinstance(node, exp.Coalesce) else [node]
    return parts if all(isinstance(part, exp.Column) for part in parts) else []
