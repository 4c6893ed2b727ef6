"""A project that dbt has just parsed in this process, for commands other than a build."""

import copy
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from dbt.compilation import Compiler
from dbt.context.providers import generate_runtime_model_context
from dbt.flags import get_flags
from dbt_common.exceptions import DbtRuntimeError

from layergate.dbt.connection import last_engine
from layergate.dbt.data_tests import read_tests
from layergate.dbt.engine import Engine
from layergate.dbt.jobs import audit_table_of
from layergate.dbt.manifest import read_project, relation_of
from layergate.dbt.privacy import is_safe_error, privacy_of
from layergate.dbt.redaction import engine_message, redacting
from layergate.dbt.rendering import template_to_plan
from layergate.dbt.templates import compiled, outline_of
from layergate.errors import UserError
from layergate.gate.quarantine import QUARANTINE
from layergate.lineage.privacy import Privacy
from layergate.partitions.planning import Planner
from layergate.partitions.rules import ProjectRules, Waivers
from layergate.partitions.sql.template import Template
from layergate.partitions.state_tables import create_state_tables
from layergate.project.config import Config
from layergate.project.nodes import Node, Relation
from layergate.rules.suites.loading import load_suites
from layergate.text import without_secrets
from layergate.warehouse.base import Warehouse


class Parsed:
    def __init__(self, manifest: Any, root: Path, config: Config) -> None:
        self.manifest = manifest
        self.follow_dbt()
        self.project = read_project(manifest, self.runtime_config, root, config, read_tests(manifest), locate=True)
        self._known_full_refresh_sql: dict[str, tuple[str, bool]] = {}
        """The result of `full_refresh_sql` for each model whose ordinary SQL is also its full-refresh SQL."""

    def follow_dbt(self) -> None:
        """Each invocation of dbt registers a new adapter."""
        self.engine = last_engine()
        self._adapter = self.engine.adapter
        self.runtime_config = self._adapter.config

    @cached_property
    def privacy(self) -> Privacy:
        return privacy_of(self.project, self.manifest, self.runtime_config)

    def audit_table(self, node: Node, suffix: str) -> Relation:
        return audit_table_of(self.manifest, self.runtime_config, node, suffix)

    @property
    def schemas(self) -> set[tuple[str | None, str | None]]:
        """Each database and schema in which the project builds, or stores the failures of tests."""
        return {
            (node.database, node.schema) for node in self.manifest.nodes.values() if node.resource_type != "operation"
        }

    @property
    def logs(self) -> list[Path]:
        """The files in which dbt keeps what it has printed."""
        root, config = self.project.root, self.runtime_config
        files = [*(root / get_flags().LOG_PATH).rglob("*"), *(root / config.target_path).glob("run_results.json")]
        return [file for file in files if file.is_file()]

    def selector(self, node: Node) -> str:
        return f"fqn:{'.'.join(self.manifest.nodes[node.id].fqn)}"

    def planner(self, warehouse: Warehouse, waivers: Waivers) -> Planner:
        """Returns a planner, and first creates the partition state tables if the warehouse has none."""
        for database in {node.relation.database for node in self.project.nodes.values() if node.loads}:
            if not self.engine.is_absent:
                create_state_tables(warehouse, database)
        rules = ProjectRules(load_suites(self.project), waivers, lambda node: self.audit_table(node, QUARANTINE))
        return Planner(warehouse, self.project, rules)

    def template(self, node: Node) -> Template:
        with _as_user_error(self.engine), self._redacting(node):
            model = compiled(self.manifest.nodes[node.id], self.runtime_config, self.manifest)
            return template_to_plan(model, self.runtime_config, self.manifest)

    @contextmanager
    def compiling(self) -> Iterator[Callable[[Node], str]]:
        """Yields a function that compiles a model as for an incremental build, with no ephemeral model inlined."""
        compiler = Compiler(self.runtime_config)

        def sql_of(node: Node) -> str:
            nightly = {"is_incremental": lambda: node.materialized == "incremental"}
            with _as_user_error(self.engine), self._adapter.connection_named(node.id), self._redacting(node):
                model = compiler._compile_code(copy.copy(self.manifest.nodes[node.id]), self.manifest, nightly)
                sql, inlines_nothing = outline_of(model), all(p.holds_rows for p in self.project.parents(node))
                if sql == model.compiled_code and inlines_nothing and node.materialized != "incremental":
                    self._known_full_refresh_sql[node.id] = sql, self._has_queried()
                return sql

        with self.engine.compiling():
            yield sql_of

    def full_refresh_sql(self, node: Node) -> tuple[str, bool]:
        """Returns the model's standalone full-refresh SQL, and whether a macro queried the warehouse to write it.

        Call it inside `compiling`.
        """
        if node.id in self._known_full_refresh_sql:
            return self._known_full_refresh_sql[node.id]
        model = copy.copy(self.manifest.nodes[node.id])
        model.extra_ctes, model.extra_ctes_injected = [], False
        with _as_user_error(self.engine), self._adapter.connection_named(node.id), self._redacting(node):
            whole = {"is_incremental": lambda: False}
            sql = Compiler(self.runtime_config).compile_node(model, self.manifest, whole, write=False).compiled_code
            return sql, self._has_queried()

    def _has_queried(self) -> bool:
        """dbt opens a node's connection only when it is first used."""
        return bool(self._adapter.connections.get_thread_connection().state == "open")

    def move(self, places: Mapping[str, Relation]) -> None:
        """From now on, whatever refers to these nodes reads those tables instead."""
        nodes = dict(self.project.nodes)
        for node_id, place in places.items():
            model = self.manifest.nodes[node_id]
            model.database, model.schema, model.alias = place.database, place.schema, place.name
            model.relation_name = str(self._adapter.Relation.create_from(self.runtime_config, model))
            stored = relation_of(self.engine, model)
            nodes[node_id] = replace(nodes[node_id], relation=stored, in_sql=model.relation_name)
        for node in self.project.downstream(nodes[node_id] for node_id in places):
            if (model := self.manifest.nodes[node.id]).is_ephemeral_model:  # dbt keeps its SQL
                model.compiled, model.compiled_code, model.extra_ctes, model.extra_ctes_injected = (
                    False,
                    None,
                    [],
                    False,
                )
        self.project = replace(self.project, nodes=nodes)

    @contextmanager
    def working_copy(self, warehouse: Warehouse, node: Node, aside: Relation) -> Iterator[tuple[str, str]]:
        """Yields the node's `sql_header` and a query for the rows that a full refresh would build. No hook runs.

        A seed or a Python model cannot write in our transaction, so its rows are stored in `aside` meanwhile.
        """
        model = copy.deepcopy(self.manifest.nodes[node.id])
        if node.kind == "model":
            with _as_user_error(self.engine), self._redacting(node):
                whole = {"is_incremental": lambda: False}
                model = Compiler(self.runtime_config).compile_node(model, self.manifest, whole, write=False)
            if node.language == "sql":
                yield model.config.get("sql_header") or "", model.compiled_code
                return
        model.schema, model.alias = aside.schema, aside.name
        context = generate_runtime_model_context(model, self.runtime_config, self.manifest)
        warehouse.create_schema(aside)
        warehouse.drop(aside)
        try:
            with _as_user_error(self.engine), self._redacting(node):
                if node.kind == "seed":
                    context["create_csv_table"](context["model"], rows := context["load_agate_table"]())
                    context["load_csv_rows"](context["model"], rows)
                    if self._adapter.connections.get_thread_connection().transaction_open:
                        self._adapter.connections.commit()
                else:
                    code = model.compiled_code.replace("self.is_incremental = True", "self.is_incremental = False")
                    creating = context["create_table_as"](False, context["this"], code, "python")
                    self._adapter.submit_python_job(context["model"], creating)
            yield "", f"select * from {context['this']}"
        finally:
            warehouse.drop(aside)

    def _redacting(self, node: Node) -> AbstractContextManager[None]:
        return redacting(self._adapter, lambda message: is_safe_error(message, self.privacy, [node]))


@contextmanager
def _as_user_error(engine: Engine) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, DbtRuntimeError) and not engine.query_error(error):
            raise
        lines = [line.strip() for line in engine_message(engine, error).strip().splitlines()]
        said = next((line for line in lines if re.match(r"\w+ Error: ", line)), lines[-1])
        raise UserError(without_secrets(said).rstrip(".!") + ".") from None
