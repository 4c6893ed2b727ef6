"""Decides which of a model's values may leave the warehouse, under its `pii` marks and the project's `samples`."""

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass

from layergate.gate.job import Job
from layergate.project.config import Samples
from layergate.project.data_tests import DataTest
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.project.personal import looks_personal
from layergate.project.pii import Withheld
from layergate.rules.metrics.domain import sql_column
from layergate.rules.rule import Rule
from layergate.warehouse.columns import NUMBERS, Column, Kind

HIDDEN = "<pii>"
LEFT_OUT = "<not shown>"


@dataclass(frozen=True)
class Disclosure:
    samples: Samples
    withheld: Withheld
    identifying: frozenset[str] = frozenset()
    """The key and the day. Like every name here, they are in lower case."""
    checked: frozenset[str] = frozenset()
    """The columns on which the model has any rule or test."""

    def sampled(self, names: Sequence[str], proven: Callable[[Set[str]], Set[str]]) -> list[str]:
        """Chooses the columns of a sample.

        Given the key and the day, `proven` returns the columns that hold nothing but those and what was checked.
        """
        if self.samples == "none" or self.withheld.everything:
            return []
        if self.samples == "rows":
            return list(names)
        allowed = proven(self.identifying)
        return [name for name in names if name.lower() in allowed]

    def lists(self, column: Column) -> bool:
        """Whether a view of the whole table, such as a diff or a profile, may give examples of a column's values."""
        is_figure = column.kind in NUMBERS or column.kind is Kind.BOOLEAN
        return bool(self.sampled([column.name], lambda own: {column.name.lower()} if is_figure else own | self.checked))

    def conceals(self, column: str, value: object) -> bool:
        """Whether a value is personal data by its looks, though nobody has marked it."""
        return self.samples != "rows" and value is not None and looks_personal(column, str(value))

    def cell(self, column: str, value: object) -> object:
        """One value of one row, or what stands in for it."""
        if self.samples == "none":
            return LEFT_OUT
        return HIDDEN if self.conceals(column, value) else value

    def observed(self, column: str | None, value: object) -> object:
        """What a rule measured. Text in it is taken from rows, and `column` is None if it can be of any column."""
        if self.samples == "rows":
            return value
        if isinstance(value, list | tuple | set):
            return [self.observed(column, member) for member in value]
        if isinstance(value, str | dict):
            return LEFT_OUT if column is None else self.cell(column, value)
        return HIDDEN if self.conceals("", value) else value


def disclosure_of(job: Job) -> Disclosure:
    return disclosure(job.project, job.node, job.suite.rules, job.withheld())


def disclosure(project: Project, node: Node, rules: Sequence[Rule], withheld: Withheld) -> Disclosure:
    tests = project.gating.tests.get(node.id, ())
    source = project.file_source(node) or node
    keys: list[Sequence[str]] = [
        node.unique_key,
        *unique_columns(rules, tests),
        source.files.key if source.files else (),
    ]
    # A column such as `name` can be unique too, so only one key is shown, and an id is the likelier one.
    ranked = sorted(filter(None, keys), key=lambda names: not any(map(_is_id, names)))
    key = node.unique_key or (ranked[0] if ranked else ())
    day = ("valid_from", "valid_to") if node.is_zipper else (node.partition or "dt",)
    checked = [*(name for rule in rules for name in rule.columns), *(test.column for test in tests if test.column)]
    return Disclosure(project.config.samples, withheld, column_names([*key, *day]), column_names(checked))


def unique_columns(rules: Sequence[Rule], tests: Sequence[DataTest]) -> list[list[str]]:
    """Each set of columns that a rule or a test holds to be unique."""
    tested = ([test.column] for test in tests if test.kind == "unique" and test.column and not test.has_where)
    return [*(rule.columns for rule in rules if rule.judges == "unique"), *tested]


def column_names(written: Iterable[str]) -> frozenset[str]:
    return frozenset((sql_column(name) or name).lower() for name in written)


def _is_id(name: str) -> bool:
    return name.strip('"').lower().endswith(("id", "key", "sk", "pk"))
