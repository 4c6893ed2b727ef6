"""Gives the `pii` analysis each model's SQL, compiling it where this invocation has not."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from dbt.adapters.factory import get_adapter
from dbt.compilation import Compiler

from layergate.dbt.jobs import writes_its_select
from layergate.dbt.manifest import read_project
from layergate.dbt.overrides import OwnMacros, own_macros
from layergate.dbt.redaction import redacting
from layergate.dbt.templates import compiled, outline_of
from layergate.errors import UserError
from layergate.gate.outcomes import is_about_the_query
from layergate.lineage.privacy import Privacy
from layergate.project.config import load_structure
from layergate.project.graph import Project
from layergate.project.nodes import Node


def privacy_of(project: Project, manifest: Any, runtime_config: Any) -> Privacy:
    sql_of = partial(_compiled_sql, manifest, runtime_config, project.dialect, cache(partial(own_macros, manifest)))
    return Privacy(project, sql_of, partial(_preview, manifest, runtime_config))


def may_show_error(message: str, runner: Any, manifest: Any, privacy: Privacy | None) -> bool:
    """Whether an error from a dbt runner can be shown whole. `privacy` is None outside a build."""
    config, node = runner.config, runner.node
    root = Path(config.project_root)
    privacy = privacy or privacy_of(read_project(manifest, config, root, load_structure(root)), manifest, config)
    nodes = privacy.project.nodes
    read = [node.unique_id] if node.unique_id in nodes else node.depends_on_nodes  # such as a test
    return is_safe_error(message, privacy, [nodes[node_id] for node_id in read if node_id in nodes])


def is_safe_error(message: str, privacy: Privacy, nodes: Sequence[Node]) -> bool:
    """Whether an error in building or reading these nodes can be shown whole."""
    if not any(map(privacy.touches_pii, nodes)):
        return True
    return is_about_the_query(message) and not any(privacy.withheld(node).everything for node in nodes)


def _compiled_sql(
    manifest: Any, runtime_config: Any, dialect: str, macros: Callable[[], OwnMacros], node: Node
) -> str | None:
    """The node's SELECT, if it is proven to make all the node's values."""
    from layergate.lineage.hooks import may_move_values  # imports sqlglot

    found = manifest.nodes[node.id]
    besides = [found.config.get("sql_header") or "", *(hook.sql for hook in node.hooks)]
    if node.language != "sql" or not writes_its_select(found.config, macros()):
        return None
    if any(may_move_values(sql, node, dialect) for sql in besides):
        return None
    try:
        with _compiling(runtime_config):
            return outline_of(compiled(found, runtime_config, manifest))
    except Exception:  # a model outside this build may not compile, and then all its columns are withheld
        return None


def _preview(manifest: Any, runtime_config: Any, node: Node) -> str:
    """Compiles a model without letting a macro run a query. If one tries, the model is compiled as for parsing."""
    for names in ({"statement": None}, {"execute": False}):
        with suppress(Exception), _compiling(runtime_config):
            model = copy.deepcopy(manifest.nodes[node.id])
            return outline_of(Compiler(runtime_config)._compile_code(model, manifest, names))
    raise UserError(f"{node.name} cannot be compiled before its inputs are built.")


@contextmanager
def _compiling(runtime_config: Any) -> Iterator[None]:
    """A macro can query the warehouse. The connection is opened only if one does, and its errors are redacted."""
    adapter = get_adapter(runtime_config)
    own = adapter.connections.get_if_exists()
    connected = nullcontext() if own and own.state in ("init", "open") else adapter.connection_named("layergate")
    with connected, redacting(adapter, lambda message: False):
        yield
