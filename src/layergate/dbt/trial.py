"""Builds a small project of ours in a scratch schema, and reads its tables."""

from collections.abc import Sequence
from typing import Any

from layergate.dbt.connection import last_engine
from layergate.dbt.invoke import QUIET, run_dbt
from layergate.errors import UserError
from layergate.project.place import Place
from layergate.text import without_secrets

Rows = list[tuple[int, float]] | None


class Trial:
    def __init__(self, place: Place, schema: str) -> None:
        self._place, self._schema, self._has_connected = place, schema, False

    def build(self, names: Sequence[str], flags: Sequence[str]) -> dict[str, str]:
        """What dbt said of each of these nodes that it did not build."""
        causes: dict[str, str] = {}

        def listen(event: Any) -> None:
            """A microbatch's result says only that it failed."""
            if event.info.name == "GenericExceptionOnRun":
                causes[event.data.unique_id] = event.data.exc

        outcome = run_dbt(self._place, ["build", "--select", *names, *flags, *QUIET], listeners=[listen])
        if outcome.exception:
            raise UserError(f"dbt cannot run on this target. {without_secrets(str(outcome.exception))}")
        self._has_connected = True
        failed = (each for each in outcome.result if each.node.name in names and each.status != "success")
        said = {each.node.name: f"{each.message} {causes.get(each.node.unique_id, '')}" for each in failed}
        return {name: without_secrets(" ".join(text.split())) for name, text in said.items()}

    def read(self, names: Sequence[str]) -> dict[str, Rows]:
        """The id and amount of each row, or None for a table that is not there."""
        engine = last_engine()
        with engine.opened():
            listed = engine.adapter.list_relations_without_caching(self._relation())
            found = {each.identifier.lower(): each for each in listed}
            return {name: _rows(engine.adapter, found[name]) if name in found else None for name in names}

    def unproven(self) -> list[str] | None:
        return last_engine().unproven()

    def drop_schema(self) -> None:
        if self._has_connected:
            with (engine := last_engine()).opened():
                engine.adapter.drop_schema(self._relation())

    def _relation(self) -> Any:
        adapter = last_engine().adapter
        config = adapter.config
        return adapter.Relation.create(config.credentials.database, self._schema, quote_policy=config.quoting)


def _rows(adapter: Any, relation: Any) -> Rows:
    found = adapter.execute(f"select id, amount from {relation}", fetch=True)[1]
    return sorted((int(key), float(amount)) for key, amount in found)
