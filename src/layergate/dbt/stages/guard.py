"""Keeps a model's transaction open until its audit, whatever its hooks, macros and materialization send.

It stands between dbt and the driver's connection, so every route passes through it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from layergate.errors import UserError
from layergate.warehouse.statements import Statement, statements

EXEMPT = "To build this model without the gate, give it `meta: {gate: false}`."
NOTHING = "select 1"
"""Stands for a statement that is not run, or not yet."""
WAS_ROLLED_BACK = f"An error in a macro has rolled this model's transaction back. Nothing was published. {EXEMPT}"


class Guard:
    """Takes the place of the driver's connection in one of dbt's, and does nothing until `is_holding` is set."""

    def __init__(self, connection: Any, dialect: str, before_statement: Callable[[str], None]) -> None:
        self.handle = connection.handle
        self.is_holding = self.was_rolled_back = self.has_ignored_a_commit = False
        self._waiting: list[list[Statement]] = []
        """The statements that run after the commit, in the groups in which they are sent."""
        self.refusal: UserError | None = None
        """Why it refused a statement. dbt wraps that error in one of its own."""
        self.before_statement = before_statement
        self._connection, self._dialect = connection, dialect

    def install(self) -> None:
        self._connection.handle = self

    def remove(self) -> None:
        if self._connection._handle is self:
            self._connection.handle = self.handle

    @contextmanager
    def lifted(self) -> Iterator[None]:
        self.remove()
        try:
            yield
        finally:
            self.install()

    def allowed(self, sql: str, bindings: Any = None) -> str:
        """Returns the part of the SQL that can run now."""
        self.before_statement(sql)
        if not self.is_holding:
            return sql
        if self.was_rolled_back:
            raise self._refuse(WAS_ROLLED_BACK)
        if bindings and ";" not in sql:  # a seed's rows, which would take long to read: no COMMIT takes values
            return sql
        sent = statements(sql, self._dialect)
        if ending := next((each for each in sent if each.may_end_transaction and not each.begins_or_commits), None):
            raise self._refuse(f"{_objection(ending)} The model's transaction was rolled back. {EXEMPT}")
        self.has_ignored_a_commit |= any(each.commits for each in sent)
        self._waiting += [[each] for each in sent if each.needs_no_transaction]
        kept = [each.sql for each in sent if not (each.begins_or_commits or each.needs_no_transaction)]
        return sql if len(kept) == len(sent) else ";\n".join(kept) or NOTHING

    def put_off(self, sent: Sequence[Statement]) -> None:
        """Keeps statements for after the commit. They keep their BEGIN and COMMIT only where those enclose them."""
        controls = [each for each in sent if each.begins_or_commits]
        is_enclosed = controls == [*sent[:1], *sent[-1:]] and [each.commits for each in controls] == [False, True]
        kept = [each for each in sent if not each.begins_or_commits]
        if any(each.needs_no_transaction for each in kept):
            self._waiting += [[each] for each in kept]
        elif kept:
            self._waiting.append(list(sent) if is_enclosed else kept)

    def take_waiting(self) -> list[list[Statement]]:
        """Hands over those that can run now."""
        waiting = self._waiting
        self._waiting = [group for group in waiting if self.is_holding and group[0].needs_no_transaction]
        return [group for group in waiting if group not in self._waiting]

    def _refuse(self, message: str) -> UserError:
        self.refusal = UserError(message)
        return self.refusal

    # The driver's connection

    def cursor(self, *args: Any, **kwargs: Any) -> "_Cursor":
        return _Cursor(self.handle.cursor(*args, **kwargs), self)

    def commit(self) -> None:
        if not self.is_holding:
            self.handle.commit()

    def rollback(self) -> None:
        """dbt calls this after any error, even one that an adapter's method then swallows."""
        self.was_rolled_back |= self.is_holding
        self.handle.rollback()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.handle, name)


class _Cursor:
    def __init__(self, original: Any, guard: Guard) -> None:
        self._original, self._guard = original, guard

    def execute(self, sql: str, bindings: Any = None) -> Any:
        return self._original.execute(self._guard.allowed(sql, bindings), bindings)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


def unguarded(handle: Any) -> Any:
    """The driver's own connection, for our own statements."""
    return handle.handle if isinstance(handle, Guard) else handle


def _objection(statement: Statement) -> str:
    if not statement.is_readable:
        return "A statement has a quote or a comment that never ends, so it may hide a COMMIT."
    return f"A hook or macro sends {statement.words[0].upper()}, but the audit needs all the work in one transaction."
