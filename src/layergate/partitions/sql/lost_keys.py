"""The queries that count the keys which a full export or a table load deletes by leaving them out."""

from dataclasses import dataclass
from datetime import date

from sqlglot import exp

from layergate.partitions.sql.changes import Log
from layergate.project.files import DELETED_KEYS, FULL_LOAD, SNAPSHOT
from layergate.warehouse.tree import column, tree


def loads_from(log: Log, first: date) -> exp.Expr:
    """Selects a row for each change from `first` on that belongs to a full export, a full load or its deleted keys."""
    return tree(
        """select 1 from $changes where _lg_day >= $first
            and (_lg_origin in ($origins) or (_lg_op = 'truncate' and _lg_digest is null))""",
        changes=log.changes,
        first=first,
        origins=[exp.convert(origin) for origin in (FULL_LOAD, SNAPSHOT, DELETED_KEYS)],
    )


@dataclass(frozen=True)
class Turns:
    """Each key's states, as far as they say whether it exists."""

    log: Log
    states: exp.Expr
    """The keys, `_lg_day` and `_lg_is_deleted`."""
    first: date

    @property
    def rows(self) -> exp.Expr:
        """Adds `_lg_step`, which is 1 where a key comes and -1 where it goes, and `_lg_is_implied`.

        A delete is implied unless the log holds a delete of that key, or a truncate, on that day.
        """
        call = self.log.call
        return tree(
            """select $state_keys, states._lg_day, _lg_is_deleted,
                case when _lg_is_deleted then 0 else 1 end - case when _lg_was_gone then 0 else 1 end as _lg_step,
                _lg_is_deleted and logged._lg_day is null and truncated._lg_day is null as _lg_is_implied
            from (
                select $keys, _lg_day, _lg_is_deleted,
                    coalesce(lag(_lg_is_deleted) over (partition by $keys order by _lg_day), true) as _lg_was_gone
                from $states
            ) as states
            left join (
                select distinct $keys, _lg_day from $changes
                where _lg_day >= $first and _lg_op = 'delete' and _lg_origin is distinct from $deleted_keys
            ) as logged on $same_key and states._lg_day = logged._lg_day
            left join (
                select distinct _lg_day from $changes
                where _lg_day >= $first and _lg_op = 'truncate' and _lg_digest is not null
            ) as truncated on states._lg_day = truncated._lg_day""",
            keys=call.keys,
            state_keys=[column(name, "states") for name in call.key],
            states=self.states,
            changes=self.log.changes,
            first=self.first,
            deleted_keys=DELETED_KEYS,
            same_key=call.same_key("states", "logged"),
        )

    def tallies(self, of_keys_before: date | None = None) -> exp.Expr:
        """Selects each day, its change in the number of keys, and how many keys it deletes by implication.

        `of_keys_before` counts only the keys that existed as that day began.
        """
        rows = self.rows
        if of_keys_before:
            rows = tree(
                """select * from (
                    select *,
                        sum(case when _lg_day < $day then _lg_step else 0 end) over (partition by $keys) as _lg_had
                    from $rows
                ) where _lg_had > 0""",
                rows=rows,
                keys=self.log.call.keys,
                day=of_keys_before,
            )
        return tree(
            """select _lg_day, sum(_lg_step), count_if(_lg_is_implied and _lg_step < 0)
            from $rows group by _lg_day""",
            rows=rows,
        )

    def undone(self, first: date, last: date) -> exp.Expr:
        """Selects the key and day of each implied delete from `first` on whose key is back by `last`."""
        return tree(
            """select $keys, _lg_day from (
                select *, max(case when not _lg_is_deleted then _lg_day end) over (partition by $keys) as _lg_back
                from $rows where _lg_day >= $first and _lg_day <= $last
            ) where _lg_is_implied and _lg_day < _lg_back""",
            keys=self.log.call.keys,
            rows=self.rows,
            first=first,
            last=last,
        )


def without_deletes(log: Log, ends: exp.Expr, undone: exp.Expr) -> exp.Expr:
    """The `Log.day_ends` in `ends`, less the deletes whose key and day are in `undone`."""
    return tree(
        """select $own, ends._lg_day, _lg_op, _lg_is_deleted and undone._lg_day is null as _lg_is_deleted, _lg_is_newest
        from $ends as ends left join $undone as undone on $same_key and ends._lg_day = undone._lg_day
        where undone._lg_day is null or _lg_op = 'upsert'""",
        own=[column(name, "ends") for name in log.columns or ()],
        ends=ends,
        undone=undone,
        same_key=log.call.same_key("ends", "undone"),
    )
