"""What a hook will send, as far as its template shows that. Rendering it could run queries."""

from collections.abc import Sequence
from dataclasses import dataclass

from layergate.project.jinja import pieces
from layergate.project.nodes import Relation
from layergate.warehouse.statements import Statement, statements

_UNKNOWN = "layergate_unknown"


@dataclass(frozen=True)
class Outline:
    statements: Sequence[Statement]
    """With `{{ this }}` filled in, and a made-up name in the place of any other Jinja."""
    is_whole: bool
    """Whether the hook sends just these."""

    @property
    def is_inert(self) -> bool:
        return self.is_whole and all(each.is_inert or each.sets_up for each in self.statements)

    def is_known_to_write(self, table: Relation) -> bool:
        """Whether a statement names the table as one that it writes. A Jinja expression can hide an inert `alter`."""
        known = (each for each in self.statements if each.written and (self.is_whole or not each.altered))
        return any(each.may_write(table.schema, table.name, table.database) for each in known)

    def is_known_to_be_unsafe(self, table: Relation) -> bool:
        """Whether it sends a statement that is not proven to leave the table alone, however it is rendered."""
        is_unproven = self.is_whole and any(each.written is None for each in self.statements)
        return is_unproven or self.is_known_to_write(table)


def outline(hook: str, this: object, dialect: str) -> Outline:
    parts = list(pieces(hook, {"this": str(this)}))
    sql = "".join(_UNKNOWN if part is None else part for part in parts)
    return Outline(statements(sql, dialect), None not in parts)
