"""Parses each model's query, and traces what each of its columns comes from."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from graphlib import TopologicalSorter

import sqlglot
from sqlglot import exp

from layergate.errors import UserError
from layergate.lineage.expressions import type_name
from layergate.lineage.facts import ANY, ELSEWHERE, FILES, Shape, Value
from layergate.lineage.tracing import Tracer
from layergate.project.graph import OUR_DIALECT, Project
from layergate.project.nodes import Node
from layergate.rules.evaluation.keys import is_implicit
from layergate.rules.rule import Suite
from layergate.warehouse.sql import table as table_name

UNREADABLE = (sqlglot.errors.SqlglotError, ValueError, RecursionError)


@dataclass
class ParsedModel:
    node: Node
    shape: Shape
    sql: str = ""
    query: exp.Expr | None = None
    problem: tuple[str, int] | None = None
    """Why its SQL could not be read, and the line of the compiled SQL."""
    values: Mapping[int, Value] = field(default_factory=dict)
    shapes: Mapping[int, Shape] = field(default_factory=dict)
    tables: list[tuple[exp.Table, Node]] = field(default_factory=list)
    """Each place where the query reads another node."""

    def value(self, expression: exp.Expr) -> Value:
        return self.values.get(id(expression), Value())


class Lineage:
    def __init__(
        self, project: Project, sql_of: Callable[[Node], str], suites: Mapping[str, Suite] | None = None
    ) -> None:
        """`sql_of` compiles a node, or raises `UserError`. A model is read when it is first asked for."""
        self.project = project
        self.suites = suites or {}
        self._sql_of = sql_of
        self._models: dict[str, ParsedModel] = {}
        self._as_input: dict[str, Shape] = {}

    def __getitem__(self, node: Node) -> ParsedModel:
        if node.id not in self._models:
            unread, graph = [node], {}
            while unread:  # without recursion, as a chain of models can be long
                current = unread.pop()
                parents = [parent for parent in self.project.parents(current) if parent.id not in self._models]
                graph[current.id] = [parent.id for parent in parents]
                unread += [parent for parent in parents if parent.id not in graph]
            for node_id in TopologicalSorter(graph).static_order():
                self._models[node_id] = self._read(self.project.nodes[node_id])
        return self._models[node.id]

    def as_input(self, node: Node) -> Shape:
        """A node as its readers see it: its own columns, with what its tests and rules guarantee of them."""
        if node.id not in self._as_input:
            own = self[node].shape
            names = [name for name, _ in own.columns] + [c.name.lower() for c in node.columns if own.is_open]
            columns = [(name, self._exported(node, name, own.listed(name) or Value())) for name in dict.fromkeys(names)]
            passes = frozenset([node.id] if own.is_open else [])
            self._as_input[node.id] = Shape(columns, passes, rows_from=frozenset({node.id}))
        return self._as_input[node.id]

    def partition(self, node: Node) -> str | None:
        return node.partition.lower() if node.partition else "dt" if self.as_input(node).listed("dt") else None

    def _exported(self, node: Node, name: str, value: Value) -> Value:
        if value.is_literal:  # a constant is often a stand-in, and promises nothing
            value = Value(type=value.type)
        declared = next((column.type for column in node.columns if column.name.lower() == name), None)
        value = replace(value, origins=frozenset({(node.id, name)}), same=(node.id, name), cast_of=(node.id, name))
        kind = declared_type(declared) or value.type
        value = replace(value, copies=value.origins, respelled=None, basis=frozenset(), type=kind)
        for rule in self.suites.get(node.id, Suite()).rules:
            if [column.strip('"').lower() for column in rule.columns] != [name] or getattr(
                rule.expectation, "row_condition", None
            ):
                continue
            is_certain = rule.quarantine or (
                rule.severity == "critical" and getattr(rule.expectation, "mostly", 1) == 1
            )
            if is_implicit(rule) and not is_certain:  # nobody has said that the key can be NULL
                continue
            if rule.base_type == "expect_column_values_to_not_be_null" and value.null != "never":
                value = replace(value, null="never" if is_certain else "known")
            if rule.base_type == "expect_column_values_to_be_between" and is_certain:
                low = rule.expectation.min_value
                is_positive = isinstance(low, int | float) and (low > 0 or (low == 0 and rule.expectation.strict_min))
                value = replace(value, sign="positive") if is_positive else value
        return value

    def _read(self, node: Node) -> ParsedModel:
        if node.kind in ("source", "seed"):
            names = node.all_columns or [column.name for column in node.columns]
            return ParsedModel(
                node,
                Shape(
                    [(name.lower(), Value()) for name in names],
                    rest=None if node.all_columns or node.files else frozenset(),
                ),
            )
        everything = frozenset((parent.id, ANY) for parent in self.project.parents(node))
        model = ParsedModel(
            node, Shape(rest=everything, rows=everything, rows_from=frozenset(node.parents), keeps_rows=False)
        )
        if node.language != "sql":
            return model
        try:
            model.sql = with_named_sources(self._sql_of(node), self.project.parents(node))
            query = parsed_query(model.sql, self.project.dialect)
            tracer = Tracer(lambda table: self._table(model, table))
            model.shape = tracer.query(query)
        except UserError as error:
            model.problem = (f"dbt cannot compile it. {error}", 1)
        except sqlglot.errors.ParseError as error:
            first = error.errors[0] if error.errors else {}
            model.problem = (f"Its SQL cannot be parsed at `{first.get('highlight', '')}`.", first.get("line") or 1)
        except UNREADABLE:
            model.problem = ("Its SQL cannot be read as one query.", 1)
        else:
            model.query, model.values, model.shapes = query, tracer.values, tracer.shapes
            if node.kind == "snapshot":
                model.shape = replace(model.shape, rest=model.shape.rest or frozenset(), keeps_rows=False)
        return model

    def _table(self, model: ParsedModel, table: exp.Table) -> Shape:
        for parent in self.project.parents(model.node):
            if is_table_of(table, parent):
                model.tables.append((table, parent))
                shape = self.as_input(parent)
                if parent.files:  # which the buffer adds
                    of_files = Value(null="never", basis=frozenset({(parent.id, FILES)}))
                    added = [(name, of_files) for name in (model.node.partition or "dt", "_file", "_change")]
                    return replace(shape, columns=shape.columns + added)
                return shape
        return Shape(passes=frozenset({ELSEWHERE}))


def with_named_sources(sql: str, inputs: Iterable[Node]) -> str:
    """Puts a table name in place of each file or call that a source's `external_location` has put in the SQL."""
    for source in (node for node in inputs if node.kind == "source"):
        if source.in_sql and not source.files and not source.in_sql.startswith('"'):
            sql = sql.replace(source.in_sql, table_name(source.relation))
    return sql


def parsed_query(sql: str, dialect: str) -> exp.Expr:
    """Raises one of `UNREADABLE` unless the SQL is one query."""
    [query] = [s for s in sqlglot.parse(sql, dialect=dialect) if s and not isinstance(s, exp.Semicolon)]
    if not isinstance(query, exp.Query | exp.Pivot | exp.Values):
        raise ValueError
    return query


def is_table_of(table: exp.Table, node: Node) -> bool:
    name, own = table.name.lower(), node.relation.name.lower()
    is_inlined = name in (f"__dbt__cte__{node.name.lower()}", f"__dbt__cte__{own}")
    return is_inlined or (name == own and table.db.lower() in ("", (node.relation.schema or "").lower()))


@cache
def declared_type(spelling: str | None) -> str | None:
    try:
        return type_name(exp.DataType.build(spelling, dialect=OUR_DIALECT)) if spelling else None
    except (sqlglot.errors.SqlglotError, ValueError):
        return str(spelling).upper()
