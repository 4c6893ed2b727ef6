"""Reads dbt's data tests from the manifest, and compiles them for the gate."""

import copy
import re
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from dbt.adapters.factory import get_adapter_package_names
from dbt.clients.jinja import add_rendered_test_kwargs
from dbt.compilation import Compiler
from dbt.context.providers import generate_runtime_model_context
from dbt.flags import get_flags
from dbt_common.exceptions import DbtRuntimeError

from layergate.dbt.materialization import MethodOverrides
from layergate.dbt.overrides import own_macros
from layergate.gate.job import CompiledTest
from layergate.project.data_tests import OF_WRITTEN_ROWS, DataTest
from layergate.project.jinja import is_literal, rendered
from layergate.project.nodes import Node, Relation
from layergate.rules.metrics.domain import sql_column
from layergate.text import digest, shown
from layergate.warehouse.base import QueryError

SUITE_TAG = "layergate_suite"
"""Marks the test that stands for a model's suite."""


def is_suite(node: Any) -> bool:
    return SUITE_TAG in getattr(node, "tags", ())


def is_builtin_package(package: str) -> bool:
    """Whether a package of macros comes with dbt or its adapter."""
    return package in get_adapter_package_names(None)


def read_tests(manifest: Any) -> Iterator[DataTest]:
    overridden = own_macros(manifest).names
    for test in manifest.nodes.values():
        # dbt keeps the test of a disabled model in the manifest, switched off.
        if test.resource_type == "test" and test.config.enabled and not is_suite(test):
            yield _read_test(test, overridden)


def _read_test(test: Any, overridden: Set[str]) -> DataTest:
    config, metadata = test.config, getattr(test, "test_metadata", None)
    kind, arguments = "singular", {}
    if metadata:
        is_dbts = metadata.namespace in (None, "dbt")
        kind = f"{metadata.namespace}.{metadata.name}" if not is_dbts else metadata.name
        kind = "" if is_dbts and f"test_{metadata.name}" in overridden else kind
        arguments = metadata.kwargs
    column = arguments.get("column_name")
    threshold = (config.fail_calc.lower().replace(" ", ""), config.error_if.replace(" ", ""))
    is_strict = threshold in {("count(*)", "!=0"), ("count(*)", ">0")}
    is_literal_test = is_literal([config.where, *(v for name, v in arguments.items() if name not in ("model", "to"))])
    is_fixed = kind in OF_WRITTEN_ROWS and is_literal_test and _is_timeless(arguments, config.where, overridden)
    return DataTest(
        test.unique_id,
        test.name,
        kind,
        PurePath(test.original_file_path).as_posix(),
        tuple(test.depends_on.nodes),
        getattr(test, "attached_node", None) or _declaring_source(test, str(arguments.get("model"))),
        column if isinstance(column, str) and rendered(column, {}) is not None else None,
        _sentence(test, kind if is_strict and is_literal_test else "", arguments),
        digest(kind, sorted(arguments.items()), config.where) if is_fixed else "",
        is_warning=str(config.severity).lower() != "error",
        is_left_out={**test.meta, **config.meta}.get("gate") is False,
        is_strict=is_strict,
        has_where=bool(config.where),
        error_if=config.error_if,
        arguments=tuple(
            text
            for name, value in arguments.items()
            for text in (value if isinstance(value, list) else [value])
            if isinstance(text, str) and name != "values" and not name.startswith("exclude")
        ),
    )


def _is_timeless(arguments: dict[str, Any], where: str | None, overridden: Set[str]) -> bool:
    """Whether a row that has passed one of dbt's own tests always will. Only such a test gets a fingerprint."""
    if "get_where_subquery" in overridden:
        return False
    values = map(str, arguments.get("values") or ())
    is_quoted = arguments.get("quote", True) is True
    pieces = [str(arguments.get("column_name")), *filter(None, [where])]
    pieces += (f"'{value}'" if is_quoted else value for value in values if "'" in value or not is_quoted)
    if len(pieces) == 1 and sql_column(pieces[0]):
        return True
    from layergate.rules.expressions import depends_only_on_its_row  # imports sqlglot

    return all(map(depends_only_on_its_row, pieces))


def _declaring_source(test: Any, model: str) -> str | None:
    """Finds the source that declares a test from its `model` argument, because dbt attaches tests only to models."""
    named = re.findall(r"source\(\s*'([^']+)'\s*,\s*'([^']+)'", model)
    return next((node for node in test.depends_on.nodes if named and node.endswith(".{}.{}".format(*named[0]))), None)


def _sentence(test: Any, kind: str, arguments: dict[str, Any]) -> str:
    column, other = arguments.get("column_name"), re.findall(r"""['"]([^'"]+)['"]""", str(arguments.get("to")))
    said = {
        "not_null": f"{column} must not be null",
        "unique": f"{column} must be unique",
        "accepted_values": f"{column} must be one of {shown(arguments.get('values'), 120)}",
        "relationships": f"{column} must exist in {'.'.join([*other, str(arguments.get('field'))])}",
    }
    if kind not in said:
        return f"the test {test.name} must pass"
    return said[kind] + (f" where {test.config.where}" if test.config.where else "")


@dataclass(frozen=True)
class TestCompiler:
    config: Any
    manifest: Any
    selected: Set[str]

    def compile_test(
        self, test: DataTest, gated: Node, rows: Relation | str, *, whole_rows: bool = False
    ) -> CompiledTest:
        """Compiles the test to read `rows` instead of the model. `whole_rows` makes `not_null` select every column."""
        compiler, node = (
            _RedirectingCompiler(self.config, self.manifest, gated, rows),
            copy.copy(self.manifest.nodes[test.id]),
        )
        node.extra_ctes, node.extra_ctes_injected = [], False
        try:
            extra = {"should_store_failures": lambda: True} if whole_rows else {}
            sql = compiler.compile_node(node, self.manifest, extra, write=False).compiled_code
        except DbtRuntimeError as error:
            raise QueryError(str(error.msg).strip()) from None
        context, config = compiler.context, node.config
        limited = context["get_limit_subquery_sql"](sql, config.limit) if config.limit is not None else sql
        header = config.get("sql_header") if getattr(get_flags(), "REQUIRE_SQL_HEADER_IN_TEST_CONFIGS", False) else None
        verdict = context["get_test_sql"](limited, config.fail_calc, config.warn_if, config.error_if, None)
        is_stored = node.should_store_failures and test.id in self.selected
        store = Relation(node.database, node.schema, node.alias) if is_stored else None
        return CompiledTest(sql, limited, f"{header or ''}\n{verdict}", store)


class _RedirectingCompiler(Compiler):
    """Compiles a test as dbt does, but `ref` and `source` resolve the gated model to its unpublished rows."""

    def __init__(self, config: Any, manifest: Any, gated: Node, rows: Relation | str) -> None:
        super().__init__(config)
        self._manifest, self._gated, self._rows = manifest, gated, rows

    def _create_node_context(self, node: Any, manifest: Any, extra_context: dict[str, Any]) -> dict[str, Any]:
        if node.resource_type != "test":  # an ephemeral model, whose SQL dbt keeps for its other readers
            return super()._create_node_context(node, manifest, extra_context)
        self.context = context = generate_runtime_model_context(node, self.config, manifest)
        context["ref"], context["source"] = self._redirected(context["ref"]), self._redirected(context["source"])
        # A commit would publish the rows that the test is there to judge.
        context["adapter"] = MethodOverrides(context["adapter"], commit=lambda: "")
        context.update(extra_context)
        if getattr(node, "test_metadata", None):
            add_rendered_test_kwargs(context, node)
        return context

    def _redirected(self, resolve: Callable[..., Any]) -> Callable[..., Any]:
        gated, rows = self._manifest.expect(self._gated.id), self._rows
        places = [gated, *filter(None, [getattr(gated, "defer_relation", None)])]
        own = {(place.database, place.schema, place.identifier) for place in places}

        def resolve_gated(*args: Any, **kwargs: Any) -> Any:
            relation = resolve(*args, **kwargs)
            if (relation.database, relation.schema, relation.identifier) not in own:
                return relation
            if isinstance(rows, str):
                return rows
            if rows == self._gated.relation and self._gated.kind == "source":  # which can be a file
                return relation
            return relation.incorporate(
                path={"database": rows.database, "schema": rows.schema, "identifier": rows.name}
            )

        return resolve_gated
