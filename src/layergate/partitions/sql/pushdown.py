"""Pushes "the rows of one day" through one SELECT, to the tables in its FROM."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from layergate.partitions.sql import obstacles
from layergate.partitions.sql.calls import Binding
from layergate.partitions.sql.column_types import ZONELESS, Holds, common, holds, marked_day
from layergate.partitions.sql.comparisons import Term, bounds, conjuncts, equalities, term
from layergate.partitions.sql.syntax import condition_of
from layergate.partitions.sql.windows import days_back, windows_of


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
    day = projection(select, need.binding.column)
    if day is None:
        return {}
    if (marked := marked_day(day)) is not None:
        day, need = marked, replace(need, binding=replace(need.binding, is_cast=False))
    if (group := select.args.get("group")) and group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
        need = need.with_obstacle(obstacles.ROLLUP)
    assert need.binding
    if need.binding.until:
        return _push_versions(select, need, day)
    is_cast = need.binding.is_cast
    if any(join.side in ("RIGHT", "FULL") for join in _joins(select)):
        columns = _coalesced_days(select, day)
        need = _through_windows(select, need, [], day)
        return {column.table: need.on(Term(column)) for column in columns}
    found, aliases = term(day), [source.alias_or_name for source in sources_of(select)]
    if not found or found.offset or aliases.count(found.column.table) != 1 or found.column.table in _optional(select):
        return {}
    if not (isinstance(day, exp.Column) or holds(day) in ZONELESS or is_cast):
        return {}  # `date_trunc` can give a date a time zone, and the project's may be another
    need = _through_windows(select, need, _same_day(select, found), day).on(found)
    return _through_joins(select, found, need)


def _joins(select: exp.Select) -> Sequence[exp.Join]:
    return select.args.get("joins") or ()


def projection(select: exp.Select, name: str) -> exp.Expr | None:
    """Returns what a column of the result is made of.

    An engine that lets a name repeat numbers the later ones, and may not name an expression as sqlglot does.
    """
    names = [each.alias_or_name for each in select.expressions]
    if name in names:
        first = select.expressions[names.index(name)].unalias().unnest()
        is_certain = names.count(name) == 1 or isinstance(first, exp.Column)
        may_be_a_repeat = any(name.startswith(f"{other}_") and names.count(other) > 1 for other in names)
        return first if is_certain and not may_be_a_repeat else None
    sources = sources_of(select)  # a star is left only where a table's columns are unknown, as in a review
    stars = [each for each in select.expressions if each.is_star]
    is_changed = any(alias.alias == name for star in stars for alias in star.find_all(exp.Alias))
    return exp.column(name, sources[0].alias_or_name) if len(sources) == 1 and stars and not is_changed else None


def _optional(select: exp.Select) -> set[str]:
    """The sources that a row of the result need not match."""
    return {join.this.alias_or_name for join in _joins(select) if join.side or join.method} | _hidden(select)


def _hidden(select: exp.Select) -> set[str]:
    """The sources that only the condition of their own join can name."""
    return {join.this.alias_or_name for join in _joins(select) if join.kind in ("SEMI", "ANTI")}


def _conditions(select: exp.Select) -> Iterator[tuple[exp.Expr | None, set[str]]]:
    """Each condition, with the sources whose rows it can rule out."""
    nearest = {join.this.alias_or_name for join in _joins(select) if join.method == "ASOF"}
    everyone = {source.alias_or_name for source in sources_of(select)} - nearest - _hidden(select)
    optional, where = _optional(select), select.args.get("where")
    for join in _joins(select):
        alias, on = join.this.alias_or_name, condition_of(join)
        if alias in nearest:  # without its other rows, it would match another
            yield from ((part, {alias}) for part in conjuncts(on) if isinstance(part, exp.EQ))
        else:
            yield on, {alias} if alias in optional else everyone
    yield where and where.this, everyone


def _same_day(select: exp.Select, day: Term) -> list[Term]:
    """The columns that fall on the result's day in every row."""
    inner = [condition_of(join) for join in _joins(select) if join.this.alias_or_name not in _optional(select)]
    pairs = [(a, b) for on in inner for a, b in equalities(on) if not a.may_be_zoned and not b.may_be_zoned]
    same = [day]
    for known in same:  # grows as it is walked
        same += [b for a, b in pairs if a.place == known.place and b not in same]
    return same


def _through_windows(select: exp.Select, need: Need, same: Sequence[Term], day: exp.Expr) -> Need:
    """Allows for windows and `distinct on`, which must stay within a day or reach back a known number of days."""
    assert need.binding
    is_cast = need.binding.is_cast or any(known.is_cast for known in same[:1])

    def is_day(node: exp.Expr) -> bool:
        found = term(node)
        if not found or found.offset or (found.may_be_zoned and found.is_cast and not is_cast):
            return node.unnest() == day
        return any(found.place == known.place for known in same)

    def selected(key: exp.Expr) -> exp.Expr:
        return (projection(select, key.name) if isinstance(key, exp.Column) and not key.table else None) or key

    distinct = select.args.get("distinct")
    if distinct and (on := distinct.args.get("on")) and not any(is_day(selected(key)) for key in on.expressions):
        need = need.with_obstacle(obstacles.DISTINCT_ON)
    reach = 0
    for window in windows_of(select):
        if (days := days_back(window, select, is_day)) is None:
            return need.with_obstacle(obstacles.WINDOW)
        reach = max(reach, days)
    return replace(need, binding=need.binding and need.binding.widened(reach))


def _through_joins(select: exp.Select, day: Term, need: Need) -> Mapping[str, Need]:
    needs, known = {day.column.table: need}, [(day, need)]
    for ours, its_need in known:  # grows as it is walked
        for condition, sources in _conditions(select):
            for theirs, binding in _tied_to(select, condition, ours, its_need):
                alias = theirs.column.table
                if alias in sources and alias not in needs:
                    needs[alias] = Need(binding, need.obstacle)
                    known += [] if binding.until or alias in _hidden(select) else [(theirs, needs[alias])]
    return needs


def _tied_to(select: exp.Select, on: exp.Expr | None, ours: Term, need: Need) -> Iterator[tuple[Term, Binding]]:
    """The columns whose day a condition ties to that of `ours`: as equal, within a window, or as of it."""
    assert need.binding
    before, is_cast = need.binding.before, need.binding.is_cast

    def is_ours(found: Term) -> bool:
        """Whether it is our column, with the day that it has in a comparison, where the session's time zone applies."""
        return found.place == ours.place and (is_cast or not found.may_be_zoned)

    for left, right in equalities(on):
        if is_ours(left):
            yield right, Binding(right.column.name, before, is_cast=right.is_cast or right.may_be_zoned)
        elif left.place == ours.place and left.is_instant and right.is_instant:
            yield right, Binding(right.column.name, before)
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
    """How often a SELECT may name a column. A whole row counts as many times."""
    own = [select.args.get("with_"), *(source for source in sources_of(select) if source.alias_or_name == wanted.table)]
    uses = 0
    for node in select.walk(prune=lambda node: any(node is part for part in own)):
        is_star = isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count)
        if is_star or isinstance(node, exp.TableColumn) or (isinstance(node, exp.Column) and node.name == wanted.table):
            return 2
        uses += isinstance(node, exp.Column) and node.name == wanted.name and node.table in (wanted.table, "")
    return uses


def _push_versions(select: exp.Select, need: Need, start: exp.Expr) -> Mapping[str, Need]:
    """Pushes an as-of need down, which is possible only through a SELECT that passes rows on one by one."""
    assert need.binding and need.binding.until
    end = projection(select, need.binding.until)
    is_plain = not _joins(select) and not any(select.args.get(clause) for clause in ("group", "distinct", "qualify"))
    is_plain = is_plain and not any(windows_of(select))
    if not (is_plain and isinstance(start, exp.Column) and isinstance(end, exp.Column)):
        return {}
    if [start.table, end.table] != [source.alias_or_name for source in sources_of(select)] * 2:
        return {}
    reads_until = need.binding.reads_until or _uses(select, end) > 1
    binding = replace(need.binding, column=start.name, until=end.name, reads_until=reads_until)
    return {start.table: replace(need, binding=binding)}


def simplify_using(select: exp.Select) -> None:
    """sqlglot writes a column of `using` as a coalesce of its sides. Without a right or full join, it is the first."""
    if any(join.side in ("RIGHT", "FULL") for join in _joins(select)):
        return
    for join in _joins(select):
        for part in conjuncts(join.args.get("on")):
            pair = [side.unnest() for side in part.iter_expressions()] if isinstance(part, exp.EQ) else []
            tables = [side.table for side in pair if isinstance(side, exp.Column)]
            if (
                len(set(tables)) != 2
                or tables[1] != join.this.alias_or_name
                or common(map(holds, pair)) is Holds.UNKNOWN
            ):
                continue
            for coalesce in [found for found in select.find_all(exp.Coalesce) if found.parent_select is select]:
                if _coalesced(coalesce)[:2] == pair:
                    coalesce.set("expressions", coalesce.expressions[1:])
                    coalesce.replace(coalesce if coalesce.expressions else coalesce.this)


def _coalesced_days(select: exp.Select, day: exp.Expr) -> list[exp.Column]:
    """Returns the day columns if all the tables are full-joined on the day, as by `using (dt)`, or else none."""
    columns, sources = _coalesced(day), [source.alias_or_name for source in sources_of(select)]
    if [column.table for column in columns] != sources or holds(day) not in ZONELESS:
        return []
    for position, join in enumerate(_joins(select), start=1):
        wanted = [columns[:position], [columns[position]]]
        equal = [part for part in conjuncts(condition_of(join)) if isinstance(part, exp.EQ)]
        sides = [[_coalesced(part.this), _coalesced(part.expression)] for part in equal]
        if join.side != "FULL" or (wanted not in sides and wanted[::-1] not in sides):
            return []
    return columns


def _coalesced(node: exp.Expr) -> list[exp.Column]:
    node = node.unnest()
    parts = [node.this, *node.expressions] if isinstance(node, exp.Coalesce) else [node]
    return parts if all(isinstance(part, exp.Column) for part in parts) else []
