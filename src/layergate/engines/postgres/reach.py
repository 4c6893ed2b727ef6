"""Proves from the catalog that a user's statements reach no table other than those that they name."""

from collections.abc import Iterable, Sequence

from sqlglot import exp

from layergate.engines.postgres.connection import Connection
from layergate.warehouse.sql import among, any_of, literal
from layergate.warehouse.statements import Statement, called_names

_REACHES_FURTHER = """
select 1 from pg_proc
where {called} and (pronamespace <> 'pg_catalog'::regnamespace or starts_with(proname, 'query_to_'))
union all
select 1 from pg_class as c join pg_namespace as n on n.oid = relnamespace
where ({named}) and (relkind not in ('r', 'i', 'S') or relrowsecurity or nspname = 'pg_catalog')
    or ({written}) and (
        relhastriggers or relhasrules or exists (select 1 from pg_inherits where c.oid in (inhrelid, inhparent))
        or exists (
            select 1 from pg_depend as part join pg_depend as calling using (classid, objid)
            where part.refobjid = c.oid and calling.refclassid = 'pg_proc'::regclass
        )
    )
limit 1
"""
"""Finds a user's function, a view, a policy, a trigger or foreign key, a rule, a partition, or a computed default."""


def stays_in_named_tables(server: Connection, sent: Sequence[Statement]) -> bool:
    active = [each for each in sent if not (each.is_inert or each.sets_up)]
    if not active:
        return True
    if not all(map(_is_plain, active)):
        return False
    named = [table for each in active if each.tree for table in each.tree.find_all(exp.Table)]
    written = [table for each in active for table in each.written or ()]
    called = {name for each in active for name in called_names(each.sql, each.dialect)}
    conditions = {"named": _is_one_of([*named, *written]), "written": _is_one_of(written)}
    return not server.execute(
        _REACHES_FURTHER.format(called=among("lower(proname)", map(literal, called)), **conditions)
    )


def _is_plain(statement: Statement) -> bool:
    """Whether its text shows all the tables in it, and it sets up no way for a later statement to reach further."""
    tree = statement.tree
    if statement.written is None or (tree is None and not statement.altered):
        return False
    if isinstance(tree, exp.Create):
        links = (exp.InheritsProperty, exp.PartitionedOfProperty, exp.Reference)
        return tree.kind == "TABLE" and not tree.find(*links)
    return True


def _is_one_of(tables: Iterable[exp.Table]) -> str:
    """A name without a schema may be in any."""
    return any_of(
        *(
            f"lower(relname) = {literal(each.name.lower())}"
            + (f" and lower(nspname) = {literal(each.db.lower())}" if each.db else "")
            for each in tables
        )
    )
