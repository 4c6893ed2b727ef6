"""What one build has found out about the warehouse, and need not ask again for each model."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any

from layergate.partitions.renaming import FormerNames
from layergate.partitions.state import State, read_states
from layergate.project.nodes import Node, Relation
from layergate.warehouse.base import Warehouse
from layergate.warehouse.columns import Columns


@dataclass
class Known:
    scans: dict[str, Any] = field(default_factory=dict)
    """The results of scans, by a digest of their query."""
    rows: dict[tuple[str, str], dict[date, int]] = field(default_factory=dict)
    """The rows per day of loaded tables, by the table and its revision."""
    states: dict[str, State] = field(default_factory=dict)
    """The records of loaded tables, by the table. Whoever writes one takes it out."""
    own_tables: dict[Relation, bool] = field(default_factory=dict)
    """Whether each of our tables exists."""
    columns: dict[str, Columns] = field(default_factory=dict)
    """Of the tables that this build has published."""
    intact: set[str] = field(default_factory=set)
    """The loaded tables that this build has left with just the rows that their record counts."""
    not_functions: set[str] = field(default_factory=set)
    """Names under which no user has stored a function."""
    settings: list[Any] | None = None
    """The settings of a connection, as long as every one has the same. It is empty until they are asked for."""
    checksum_version: str = ""
    former_names: dict[str | None, FormerNames] = field(default_factory=dict)
    """By database."""

    def state(self, warehouse: Warehouse, node: Node) -> State:
        if (state := self.states.get(node.in_sql)) is None:
            state = self.states[node.in_sql] = read_states(warehouse, [node], self.own_tables)[node.in_sql]
        return state

    def after_hooks(self) -> None:
        """Forgets what a user's statement can change."""
        for facts in (self.not_functions, self.columns, self.intact):
            facts.clear()
