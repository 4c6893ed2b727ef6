"""Holds back what would lock readers out of a published table until its new rows have been audited.

Meanwhile the materialization works on a stand-in, and the gate audits that. The stand-in is either the new table that
dbt is about to rename into place, or, where dbt is about to change the table's columns, a copy on which to rehearse.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from layergate.engines.postgres.statements import renamed
from layergate.engines.postgres.swapping import is_same
from layergate.engines.postgres.warehouse import Postgres
from layergate.warehouse.statements import is_named, statements

_READS = ("get_columns_in_relation", "get_missing_columns")


class PostponingAdapter:
    """Wraps the adapter for one node whose table already exists."""

    def __init__(
        self, warehouse: Postgres, context: dict[str, Any], audit: Callable[[], None], *, may_rehearse: bool
    ) -> None:
        self.stand_in: Any = None
        self.is_rehearsal = False
        self.is_running_user_sql = False
        """Whether the current statements come from a hook or a custom materialization, and so must not run twice."""
        self._warehouse, self._context, self._audit, self._may_rehearse = warehouse, context, audit, may_rehearse
        self._adapter, self._this = context["adapter"], context["this"]
        self._postponed: list[Callable[[], Any]] = []
        self._backup: Any = None
        """The name that a postponed rename gives to the published table."""

    @property
    def can_run_hooks(self) -> bool:
        """Whether hooks can run on the stand-in.

        They cannot on a rehearsal copy, nor on a new seed, whose hooks expect the old table and its indexes to be gone.
        """
        return not (self.is_rehearsal or self._context["model"]["resource_type"] == "seed")

    def run_postponed(self) -> None:
        """Audits the stand-in, and then runs every postponed step on the real table."""
        if self.stand_in:
            self._audit()
        postponed, self._postponed, self.stand_in, self.is_rehearsal = self._postponed, [], None, False
        self._may_rehearse &= not postponed
        self._backup = None
        for step in postponed:
            step()

    def redirected(self, sql: str) -> str:
        return renamed(sql, self._this.render(), self.stand_in.render())

    def names_a_moved_table(self, sql: str) -> bool:
        """Whether the SQL names a table that awaits its rename, in any other way than as `{{ this }}`."""
        others = statements(renamed(sql, self._this.render(), "layergate_this"), "postgres")
        return any(each.mentions(name) for each in others for name in self._moved)

    @property
    def _moved(self) -> list[str]:
        return [each.identifier for each in (self._this, self.stand_in, self._backup) if each]

    def execute(self, sql: str, *args: Any, **kwargs: Any) -> Any:
        return self._send(self._adapter.execute, sql, *args, **kwargs)

    def add_query(self, sql: str, *args: Any, **kwargs: Any) -> Any:
        return self._send(self._adapter.add_query, sql, *args, **kwargs)

    def rename_relation(self, from_relation: Any, to_relation: Any) -> Any:
        rename = partial(self._adapter.rename_relation, from_relation, to_relation)
        if is_same(from_relation, self._this) and not self._postponed:
            self._postponed.append(rename)
            self._backup = to_relation
        elif is_same(to_relation, self._this) and self._postponed and not self.stand_in:
            self._postponed.append(rename)
            self.stand_in = from_relation
        else:
            self.run_postponed()
            rename()
        return ""

    def drop_relation(self, relation: Any) -> Any:
        """A seed's full refresh drops its table and makes it again. That becomes a swap like any other."""
        if self._backup and self.stand_in and is_same(relation, self._backup):
            self._postponed.append(partial(self._adapter.drop_relation, relation))
            return ""
        if not is_same(relation, self._this) or self._context["model"]["resource_type"] != "seed":
            return self._called("drop_relation", relation)
        backup = self._context["make_backup_relation"](relation, relation.type)
        new = self._context["make_intermediate_relation"](relation)
        for leftover in (backup, new):
            self._adapter.drop_relation(leftover)
        self.rename_relation(relation, backup)
        self.rename_relation(new, relation)
        self._postponed.append(partial(self._adapter.drop_relation, backup))
        return ""

    def truncate_relation(self, relation: Any) -> Any:
        if not is_same(relation, self._this) or self._warehouse.is_replicated(relation.render()):
            return self._called("truncate_relation", relation)
        self.execute(f"delete from {relation}")
        return ""

    def expand_target_column_types(self, from_relation: Any, to_relation: Any) -> Any:
        expand = partial(self._adapter.expand_target_column_types, from_relation)
        wider = {column.name: column for column in self._adapter.get_columns_in_relation(from_relation)}
        held = self._adapter.get_columns_in_relation(to_relation)
        if is_same(to_relation, self._this) and any(c.name in wider and c.can_expand_to(wider[c.name]) for c in held):
            self._rehearse()
        if not self.is_rehearsal:
            return expand(to_relation)
        self._postponed.append(partial(expand, to_relation))
        return expand(self.stand_in)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._adapter, name)
        return partial(self._called, name) if callable(found) and not isinstance(found, type) else found

    def _called(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if self.stand_in and name in _READS:
            args = tuple(self.stand_in if is_same(each, self._this) else each for each in args)
            kwargs = {key: self.stand_in if is_same(each, self._this) else each for key, each in kwargs.items()}
        elif self._postponed and any(map(self._is_moved, [*args, *kwargs.values()])):
            self.run_postponed()
        return getattr(self._adapter, name)(*args, **kwargs)

    def _is_moved(self, argument: Any) -> bool:
        if isinstance(argument, str):  # for `get_relation`, which finds `this` before and after the swap
            return argument in self._moved[1:]
        return getattr(argument, "identifier", None) in self._moved

    def _send(self, send: Callable[..., Any], sql: str, *args: Any, **kwargs: Any) -> Any:
        if self._may_rehearse and self._alters_table(sql):
            self._rehearse()
        if not self.stand_in:
            self.run_postponed()
            return send(sql, *args, **kwargs)
        if (redirected := self.redirected(sql)) != sql and self.is_rehearsal:
            self._postponed.append(partial(send, sql, *args, **kwargs))
        return send(redirected, *args, **kwargs)

    def _alters_table(self, sql: str) -> bool:
        altered = (each.altered for each in statements(sql, "postgres"))
        return any(each and is_named(each, self._this.schema, self._this.identifier) for each in altered)

    def _rehearse(self) -> None:
        if self._may_rehearse and not (self.is_running_user_sql or self._postponed or self.stand_in):
            copy = self._warehouse.create_temp_table(
                f"select * from {self._warehouse.raw_sql(self._this.render())}"
            ).strip('"')
            self.stand_in = self._this.incorporate(
                path={"database": None, "schema": None, "identifier": copy}, type="table"
            )
            self.is_rehearsal = True
