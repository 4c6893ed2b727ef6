"""Runs the layer macros' Python side while dbt compiles a model, and stores their calls on the node."""

import copy
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from dbt.adapters.factory import get_adapter, get_adapter_package_names
from dbt.compilation import Compiler

from layergate.dbt.engine import engine_for
from layergate.errors import UserError
from layergate.project.nodes import Relation
from layergate.text import digest
from layergate.warehouse.columns import Columns

if TYPE_CHECKING:  # importing it costs a project without layer macros the import of sqlglot
    from layergate.partitions.sql.template import Template

_ATTRIBUTE = "layergate_template"
_VARIABLE = re.compile(r"""\b(env_)?var\(\s*['"]((?!DBT_ENV_SECRET)[^'"]+)""")


def compile_with_layer_macros(
    compile_code: Callable[[dict[str, Any]], Any], config: Any, node: Any, manifest: Any
) -> Any:
    """Compiles a node and records its layer macro calls. `compile_code` renders it with extra context."""
    calls: list[Any] = []

    def layergate_call(macro: str, relation: Any, arguments: Mapping[str, Any]) -> str:
        from layergate.partitions.sql.template import placeholder_of, read_call

        plain = relation.render() if hasattr(relation, "render") else str(relation)
        calls.append(read_call(macro, {"input": plain, "sampled": str(relation), **arguments}))
        return placeholder_of(len(calls) - 1)

    names: dict[str, Any] = {"layergate_call": layergate_call}
    if _is_loaded(node):  # each day must come out as it would in a full refresh
        names |= {"is_incremental": lambda: False, "should_full_refresh": lambda: True}
    node = compile_code(names)
    if calls:
        from layergate.partitions.sql.template import Template

        template = Template(
            node.compiled_code,
            calls,
            engine_for(config).dialect,
            header=node.config.get("sql_header") or "",
            hook_variables=digest(_hook_variables(config, node)) if _is_loaded(node) else "",
            settings=_settings(node) if _is_loaded(node) else "",
            deferred=_deferred(config, node, manifest),
        )
        setattr(node, _ATTRIBUTE, template)
        if node.is_ephemeral_model:
            node.compiled_code = template.standalone(is_run=True)
    return node


def fill_in(node: Any, config: Any) -> None:
    """Replaces the layer macros' placeholders with SQL. Call it after dbt has prepended the ephemeral models."""
    template = getattr(node, _ATTRIBUTE, None)
    if template and not node.is_ephemeral_model:
        from layergate.partitions.sql.template import placeholder_of

        if placeholder_of(0) in node.compiled_code:
            setattr(node, _ATTRIBUTE, template := replace(template, text=node.compiled_code))
            if node.resource_type == "unit_test":
                node.compiled_code = template.on_fixtures(partial(_fixture_columns, node, config))
            else:
                node.compiled_code = template.standalone(is_run=not _is_loaded(node))


def _fixture_columns(unit_test: Any, config: Any, call: Any) -> Columns:
    warehouse, fixtures = engine_for(config).warehouse(), ", ".join(cte.sql for cte in unit_test.extra_ctes)
    query = f"{fixtures and f'with {fixtures}'} select * from {call.input}"
    return warehouse.columns(f"({warehouse.raw_sql(query)})")


def outline_of(node: Any) -> str:
    """Returns a compiled node's SQL in a simplified form, for code that analyses it and does not run it."""
    template = getattr(node, _ATTRIBUTE, None)
    return template.outline() if template else node.compiled_code


def compiled(node: Any, config: Any, manifest: Any) -> Any:
    """The node, or a compiled copy if this invocation has not compiled it."""
    if node.compiled_code and node.extra_ctes_injected:
        return node
    return Compiler(config).compile_node(copy.deepcopy(node), manifest, write=False)


def template_of(node: Any) -> "Template":
    if template := getattr(node, _ATTRIBUTE, None):
        return template
    raise UserError(
        f"{node.name} is loaded by day, but its SQL calls no layer macro of this version. "
        "Run `layergate init` to renew macros/layergate."
    )


def env_vars_of(node: Any, manifest: Any) -> set[str]:
    """Returns the names of the environment variables that a node's SQL and macros read."""
    return {name for jinja in jinja_of(node, manifest) for env, name in _VARIABLE.findall(jinja) if env}


def _is_loaded(node: Any) -> bool:
    is_incremental = node.resource_type == "model" and node.config.materialized == "incremental"
    return is_incremental and node.config.incremental_strategy in ("days", "keys")


def _hook_variables(config: Any, node: Any) -> list[str]:
    """The values of the variables that the hooks name, as 0.4.0 found them. Only the migration needs them."""
    text = " ".join(hook.sql for hook in [*node.config.pre_hook, *node.config.post_hook])
    variables = {**config.vars.vars_for(node, config.credentials.type), **config.cli_vars}
    return [str((os.environ if env else variables).get(name)) for env, name in _VARIABLE.findall(text)]


def _settings(model: Any) -> str:
    """Digests the grants, docs, contract and post-hooks. When they change, dbt must run even with no row to write."""
    config = model.config
    columns = [(name, column.description, column.data_type) for name, column in model.columns.items()]
    described = (model.description, columns) if config.persist_docs or config.contract.enforced else None
    return digest(
        config.grants, config.persist_docs, config.contract.enforced, described, [h.sql for h in config.post_hook]
    )


def inlined(node: Any, manifest: Any) -> list[Any]:
    """The node, and the ephemeral models that its SQL holds."""
    found = [node]
    for each in found:  # grows as it is walked
        parents = (manifest.nodes[parent] for parent in each.depends_on.nodes if parent in manifest.nodes)
        found += [p for p in parents if p.is_ephemeral_model and all(p is not other for other in found)]
    return found


def jinja_of(node: Any, manifest: Any) -> Iterator[str]:
    nodes = inlined(node, manifest)
    yield from (each.raw_code for each in nodes)
    macros = [name for each in nodes for name in each.depends_on.macros]
    for name in macros:  # grows as it is walked
        if (macro := manifest.macros.get(name)) and macro.package_name not in get_adapter_package_names(None):
            yield macro.macro_sql
            macros += [other for other in macro.depends_on.macros if other not in macros]


def deferred_place(config: Any, manifest: Any, node_id: str) -> tuple[Relation, str] | None:
    """Where `--defer` can find a node, and how `ref` then writes it."""
    elsewhere = getattr(manifest.nodes.get(node_id), "defer_relation", None)
    if not elsewhere:
        return None
    rendered = get_adapter(config).Relation.create_from(config, elsewhere).render()
    return Relation(elsewhere.database, elsewhere.schema, elsewhere.alias), rendered


def _deferred(config: Any, node: Any, manifest: Any) -> dict[str, tuple[Relation, str]]:
    parents = (parent for each in inlined(node, manifest) for parent in each.depends_on.nodes)
    return {parent: place for parent in parents if (place := deferred_place(config, manifest, parent))}
