"""What layergate asks of an engine, and how it finds the one behind a dbt adapter."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, ClassVar

from layergate.errors import UserError
from layergate.project.nodes import Relation
from layergate.text import digest, suffixed
from layergate.warehouse.dialect import Dialect
from layergate.warehouse.scratch_names import ScratchNames

if TYPE_CHECKING:
    from layergate.dbt.materialization import Materialization
    from layergate.gate.job import Job
    from layergate.gate.stage import Stage
    from layergate.warehouse.base import QueryError, Warehouse

ENTRY_POINTS = "layergate.engines"
"""The entry point group for engines. Each entry has a dbt adapter's name, and loads a subclass of `Engine`."""
ANY_ADAPTER = "default"
"""The entry of the engine for an adapter that has none of its own."""
_ATTRIBUTE = "layergate_engine"


class WarehouseBusy(UserError):
    pass


class Engine(ABC):
    """There is one for each dbt adapter. Its module must import even where the adapter is not installed."""

    name: ClassVar[str]
    reads_files: ClassVar[bool] = True
    """Whether landed files can be uploaded to it. If not, a source that declares `files` is read from its table."""
    runs_rules = True
    """Whether it has the second level, on which our own SQL runs. If not, only dbt's tests hold rows back."""
    loads_models = True
    """Whether it has the third level, on which models are loaded by day and by key."""
    has_transactions: ClassVar[bool] = False
    """Whether its stage builds a model in one transaction."""
    has_one_writer: ClassVar[bool] = False
    """Whether only one process at a time can have the warehouse open."""
    longest_name: ClassVar[int | None] = None
    """The greatest length of an identifier in bytes, or None if there is no limit."""
    lowers_unquoted_names: ClassVar[bool] = False
    reserved_words: ClassVar[frozenset[str]] = frozenset()
    """The words that `layergate new` must quote as column names, besides the reserved words of our own dialect."""
    system_columns: ClassVar[frozenset[str]] = frozenset()
    """The names that no column of a table can have, even in quotes."""

    def __init__(self, adapter: Any) -> None:
        self.adapter = adapter

    # What every engine has

    @property
    @abstractmethod
    def dialect(self) -> Dialect: ...

    @abstractmethod
    def warehouse(self) -> Warehouse:
        """Returns a `Warehouse` on this thread's connection, and so inside the current model's transaction."""

    @abstractmethod
    def stage(self, warehouse: Any, job: Job, dbt: Materialization) -> Stage:
        """Returns the stage that builds and publishes one model. `warehouse` comes from this engine's `warehouse`."""

    @abstractmethod
    def replace_table(self, context: dict[str, Any], staged: Any) -> None:
        """Puts the rows of the relation `staged` in place of the node's table. No reader sees a state in between."""

    @staticmethod
    @abstractmethod
    def on_connection(connection: Any) -> tuple[Warehouse, str] | None:
        """For `layergate.validate`: the warehouse and the time zone of a connection, if it is to this engine."""

    # What an engine may need

    def configure(self) -> None:  # noqa: B027
        """Adjusts dbt's profile before anything connects. It can be called more than once."""

    def locked(self) -> AbstractContextManager[None]:
        """Locks the warehouse while a command writes, against processes that do not take our locks."""
        return nullcontext()

    def disconnect(self) -> None:  # noqa: B027
        """Gives up what dbt holds on to after a build, so that other processes can use the warehouse."""

    @property
    def limits(self) -> str:
        """What `init` says that layergate cannot do on this warehouse."""
        return ""

    def unproven(self) -> list[str] | None:
        """What this warehouse answers wrongly, so that a rule which needs it blocks. None if it is not probed."""
        return None

    def refusals(self, manifest: Any, model: Any) -> Iterator[str]:
        """Why `prepare` would refuse to gate a model, each with its cure. It needs no connection."""
        return iter(())

    def prepare(self, warehouse: Any, manifest: Any, models: Sequence[Any], gated: Sequence[Any]) -> None:  # noqa: B027
        """Called before a build's first model. Raises if one of the `gated` models cannot be gated here."""

    def clean_up(self, warehouse: Any, interrupted: Callable[[], Sequence[str]]) -> None:  # noqa: B027
        """Drops what killed builds have left behind. `interrupted` gives their invocation ids."""

    def building(self, context: dict[str, Any]) -> AbstractContextManager[None]:
        """Wraps the materialization of each node, gated or not. `context` is the node's Jinja context."""
        return nullcontext()

    def set_aside(self, model: Any) -> None:  # noqa: B027
        """Takes from a renamed copy of a node whatever would still make it write the node's own table."""

    def query_error(self, error: BaseException) -> QueryError | None:
        """Converts a driver's error to the `QueryError` that the `Warehouse` would raise, or returns None."""
        return None

    def timestamp_literal(self, text: str) -> str:
        """Returns a timestamp literal, as the adapter writes it for the start or end of a microbatch."""
        return f"'{text}'"

    @property
    def is_absent(self) -> bool:
        """Whether the warehouse does not exist yet, so that connecting would create it."""
        return False

    @contextmanager
    def opened(self) -> Iterator[Warehouse]:
        """Connects to the warehouse for a command other than a build."""
        try:
            with self.adapter.connection_named("layergate"), (warehouse := self.warehouse()).scratch():
                yield warehouse
        finally:
            self.adapter.cleanup_connections()

    @contextmanager
    def opened_to_write(self) -> Iterator[Warehouse]:
        with nullcontext() if self.is_absent else self.locked(), self.opened() as warehouse:
            yield warehouse

    @contextmanager
    def opened_to_read(self) -> Iterator[Warehouse | None]:
        """Connects in order to read, and yields None if the warehouse cannot be reached now."""
        with ExitStack() as stack:
            warehouse = None
            with suppress(UserError):
                (reached := stack.enter_context(self.opened())).value("select 1")
                warehouse = reached
            yield warehouse

    @contextmanager
    def compiling(self) -> Iterator[None]:
        """Wraps the compilation of models outside a build, since their macros may query the warehouse."""
        try:
            yield
        finally:
            self.adapter.cleanup_connections()

    def scratch_names(self) -> ScratchNames:
        from dbt_common.invocation import get_invocation_id

        config = self.adapter.config
        return ScratchNames(digest(config.project_name, config.target_name)[:8], get_invocation_id())

    def stored_as(self, relation: Any) -> Relation:
        """Returns a dbt relation's name as the engine stores it. Under `quoting: false` its case can differ."""
        parts, written = (relation.database, relation.schema, relation.identifier), relation.render()
        is_lowered = self.lowers_unquoted_names
        return Relation(*(p.lower() if p and is_lowered and relation.quoted(p) not in written else p for p in parts))

    def tables_in(self, database: str | None, schema: str | None) -> list[Relation]:
        """The stored tables of a schema. Call it inside `opened`."""
        listed = self.adapter.list_relations_without_caching(self.adapter.Relation.create(database, schema))
        return [Relation(database, each.schema, each.identifier) for each in listed if each.is_table]

    def suffixed(self, name: str, suffix: str) -> str:
        return suffixed(name, suffix, self.longest_name)


def installed_engines() -> list[type[Engine]]:
    """Those that `layergate.validate` can use. One that builds on the engine for any adapter takes no connection."""
    engines, generic = (
        (entry.load() for _, entry in sorted(_entry_points().items())),
        _entry_points()[ANY_ADAPTER].load(),
    )
    return [engine for engine in engines if engine.on_connection is not generic.on_connection]


def engine_of(adapter: Any) -> Engine:
    if not hasattr(adapter, _ATTRIBUTE):
        entry = _entry_points().get(adapter.type()) or _entry_points()[ANY_ADAPTER]
        setattr(adapter, _ATTRIBUTE, entry.load()(adapter))
    return getattr(adapter, _ATTRIBUTE)


def engine_for(runtime_config: Any) -> Engine:
    from dbt.adapters.factory import get_adapter  # `layergate.validate` needs no dbt

    return engine_of(get_adapter(runtime_config))


@cache
def _entry_points() -> dict[str, Any]:
    """Another package's engine takes the place of ours for the same adapter."""
    ours_first = sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: not entry.module.startswith("layergate."))
    return {entry.name: entry for entry in ours_first}
