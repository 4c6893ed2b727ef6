"""Everything that an audit needs to know about the build it guards."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING, Protocol

from layergate.lineage.privacy import Privacy
from layergate.partitions.window import Window
from layergate.project.data_tests import DataTest
from layergate.project.graph import Project
from layergate.project.nodes import Node, Relation
from layergate.project.pii import Withheld
from layergate.rules.history.baselines import Past
from layergate.rules.history.health import Health
from layergate.rules.queries import models_read
from layergate.rules.rule import Rule, Suite
from layergate.text import digest
from layergate.warehouse.columns import Columns

if TYPE_CHECKING:
    from layergate.partitions.load import Load


@dataclass(frozen=True)
class Snapshot:
    select: str
    current: str
    """The condition for a row to be the current version of its key."""


@dataclass(frozen=True)
class Invocation:
    """The command that a blocked build was part of."""

    flags: Sequence[str] = ()
    window: Window | None = None
    skipped: Sequence[Node] = ()
    is_repeatable: bool = True
    """Whether we can print the whole command. We do not repeat flags such as --vars, which can hold secrets."""


@dataclass(frozen=True)
class CompiledTest:
    sql: str
    """A query of the offending rows, in the engine's dialect."""
    limited: str
    """The same query with the test's `limit` applied."""
    verdict: str
    """A query that returns one row: the number of failures, whether the test warns, and whether it fails."""
    store_in: Relation | None = None
    """Where the test stores its failures."""


class TestCompiler(Protocol):
    def __call__(self, test: DataTest, gated: Node, rows: Relation | str, *, whole_rows: bool = False) -> CompiledTest:
        """Compiles the test to read `rows`, a table or a query in the engine's dialect, instead of the model."""


@dataclass(frozen=True)
class Command:
    """What is the same for every node that one command audits."""

    project: Project
    run: str
    business_day: date
    is_trial: bool = False
    """Whether this is an `--empty` or `--sample` build, whose rows say nothing about the table as a whole."""
    fails_on_warnings: bool = False
    compile_test: TestCompiler | None = None
    privacy: Privacy | None = None
    """Finds the pii columns in a test's failing rows. Like `compile_test`, it is needed only for dbt's tests."""
    resolve_deferred: Callable[[Node], Node] = lambda node: node
    """Returns a node as `ref` resolves it, which under --defer can be in another schema."""
    invocation_of: Callable[[Node], Invocation] = lambda node: Invocation()
    check_locks: Callable[[], None] = lambda: None
    """Raises if another process may have taken the model over."""


@dataclass(frozen=True)
class History:
    """What the ledger knows of a node."""

    past: Mapping[str, Past] = field(default_factory=dict)
    waivers: Mapping[str, Mapping[date, str]] = field(default_factory=dict)
    """The reason for each waiver, by rule id and day."""
    passed: Set[str] = frozenset()
    """The fingerprints of the checks that the published table has passed."""
    health: Health = field(default_factory=Health)


@dataclass(frozen=True)
class Write:
    """How dbt writes a node's rows."""

    copies_batch: bool = False
    """Whether the incremental strategy writes the batch's rows as they are, and changes no others."""
    stores_select: bool = False
    """Whether a table that is replaced holds just what the SELECT returned."""
    syncs_columns: bool = False
    has_post_hooks: bool = False
    """Whether a post-hook can alter the table."""
    is_published_separately: bool = False
    """Whether this is one batch of a microbatch model, and is published without waiting for the others."""
    microbatch: str | None = None
    """The condition for a row to be in this microbatch's span of time."""
    snapshot: Snapshot | None = None


@dataclass(frozen=True)
class Job:
    command: Command
    node: Node
    target: Relation
    withheld: Callable[[], Withheld]
    suite: Suite = field(default_factory=Suite)
    tests: Sequence[DataTest] = ()
    history: History = field(default_factory=History)
    audit_table: Callable[[str], Relation] | None = None
    """Returns the node's audit table that has a given suffix. It is None for a source."""
    write: Write = field(default_factory=Write)
    pending: Set[date] | None = None
    """If rows are loaded by day, the days that are judged even if they get no rows."""
    load: Load | None = None
    current_rows_jobs: Sequence[Job] = ()
    """For a zipper, the jobs of the current-rows models that are built from the same changes."""
    notes: Sequence[str] = ()
    complete_before: date = date.max
    """From this day on, the rules that wait for a complete day do not judge."""
    completed: Set[date] = frozenset()
    """The days that those rules have waited for until this build."""

    def loading(self, load: Load, current_rows_jobs: Sequence[Job]) -> Job:
        completion = load.outlook.completion
        job = replace(self, complete_before=completion.before, completed=completion.completed)
        beside = [replace(other, complete_before=completion.before) for other in current_rows_jobs]
        return replace(job, load=load, pending=load.expected_days, current_rows_jobs=beside)

    def fingerprints(self, columns: Columns) -> dict[Rule | DataTest, str]:
        """Of the checks that can be known to have passed, on a table with these columns."""
        shape = sorted(columns.types.items())
        return {check: digest(check.fingerprint, shape) for check in self._checks_of_values if check.fingerprint}

    def known_checks(self, fingerprints: Mapping[Rule | DataTest, str]) -> set[Rule | DataTest]:
        """Those that the whole table has passed under these fingerprints, and so may need to judge only new rows."""
        checks = self._checks_of_values
        return {check for check in checks if self.write.microbatch or fingerprints.get(check) in self.history.passed}

    @property
    def _checks_of_values(self) -> list[Rule | DataTest]:
        return [*(rule for rule in self.rules if rule.judges_values), *self.tests]

    @property
    def project(self) -> Project:
        return self.command.project

    @property
    def business_day(self) -> date:
        return self.command.business_day

    @property
    def is_loaded(self) -> bool:
        return self.load is not None

    @property
    def is_no_op(self) -> bool:
        """Whether layergate loads this model, and has no row to write or to audit."""
        return self.load is not None and self.load.is_no_op

    @property
    def needs_one_snapshot(self) -> bool:
        """Whether its SELECT and the checksums taken after it must see the same rows of tables that others write."""
        return self.load is not None and bool(self.load.foreign_tables)

    @property
    def unloaded(self) -> Sequence[str]:
        return self.load.unloaded if self.load else ()

    @property
    def restated(self) -> Set[date]:
        return self.load.restated if self.load else frozenset()

    @property
    def stores_rows(self) -> bool:
        return self.node.materialized not in ("view", "source")

    @property
    def rules(self) -> list[Rule]:
        in_build = [rule for rule in self.suite.rules if not rule.after_publish]
        if self.command.is_trial:  # where another model's sample need not hold this one's keys
            return [rule for rule in in_build if rule.judges_rows and not any(models_read(rule.expectation))]
        return in_build

    @property
    def has_no_days_to_write(self) -> bool:
        """Whether layergate loads this model and has no day to write. There may still be old rows to audit."""
        return self.load is not None and not (self.load.plan.redo or self.load.plan.discovery_window)

    @property
    def to_audit(self) -> Sequence[Rule]:
        """The rules that a loaded model's published days have yet to pass."""
        return self.load.outlook.rules.to_audit if self.load and not self.command.is_trial else ()
