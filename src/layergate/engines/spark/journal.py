"""Makes a write of several statements safe against a kill.

Spark deletes a table's files before it writes the new ones. So the new rows are first stored in a table of their own,
whose properties list the statements that put them in place. Spark registers a table only once all its rows are
written, so whoever finds one can run those statements again.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from textwrap import wrap
from uuid import uuid4

from layergate.engines.generic.capabilities import Rows
from layergate.project.nodes import Relation

_PREFIX, _PROPERTY = "pending_", "layergate."
_LONGEST_PROPERTY = 3000  # a metastore can be limited to 4,000


@dataclass(frozen=True)
class Journal:
    send: Callable[[str], Rows]
    """Runs a statement in Spark's own SQL."""
    schema: str

    def write(self, target: Relation, select: str, statements: Callable[[str], Sequence[str]]) -> None:
        """`statements` gets the name of the table that holds the rows of `select`."""
        pending = f"{self.schema}.{_PREFIX}{uuid4().hex}"
        steps = statements(pending)
        parts = wrap(json.dumps([astuple(target), steps]).encode().hex(), _LONGEST_PROPERTY)
        properties = ", ".join(f"'{_PROPERTY}{i:05}' = '{part}'" for i, part in enumerate(parts))
        self.send(f"create table {pending} using parquet tblproperties ({properties}) as {select}")
        self._finish(pending, steps)

    def recover(self, is_locked: Callable[[Relation], bool]) -> None:
        for _, name, *_ in self.send(f"show tables in {self.schema} like '{_PREFIX}*'"):
            properties = sorted(self.send(f"show tblproperties {self.schema}.{name}"))
            target, steps = json.loads(bytes.fromhex("".join(v for k, v in properties if k.startswith(_PROPERTY))))
            if is_locked(Relation(*target)):
                self._finish(f"{self.schema}.{name}", steps)

    def _finish(self, pending: str, steps: Sequence[str]) -> None:
        for statement in [*steps, f"drop table {pending}"]:
            self.send(statement)
