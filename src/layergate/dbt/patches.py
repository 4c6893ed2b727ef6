"""Every patch to dbt. They are checked at start-up, and do nothing in a project without layergate.yml."""

import copy
import functools
import gc
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbt.adapters.factory import get_adapter
from dbt.compilation import Compiler
from dbt.context.context_config import ContextConfig
from dbt.contracts.graph.manifest import Manifest
from dbt.graph import GraphQueue
from dbt.materializations.incremental.microbatch import MicrobatchBuilder
from dbt.parser.manifest import ManifestLoader
from dbt.task.base import BaseRunner
from dbt.task.build import BuildTask
from dbt.task.freshness import FreshnessTask
from dbt.task.list import ListTask
from dbt.task.run import MicrobatchBatchRunner, MicrobatchModelRunner, ModelRunner, RunTask
from dbt.task.test import TestRunner, TestTask

from dbt_layergate import is_gated
from layergate import __version__
from layergate.dbt.engine import engine_for
from layergate.dbt.invoke import chosen_days
from layergate.dbt.manifest import add_level_tags, order_zippers, read_project
from layergate.dbt.output import as_dbt_errors, warn
from layergate.dbt.priority import by_level, showing_test_order, wait_for_a_thread, with_edges
from layergate.dbt.templates import compile_with_layer_macros, fill_in
from layergate.project.config import load_structure

if TYPE_CHECKING:
    from layergate.dbt.session import Session

Original = Callable[..., Any]


@dataclass(frozen=True)
class _Patch:
    owner: type
    name: str
    signatures: tuple[str, ...]
    """The method's parameters after `self`, in each version of dbt that we know."""
    wrapper: Original

    @property
    def mismatch(self) -> str | None:
        method = getattr(self.owner, self.name, None)
        found = ", ".join(list(inspect.signature(method).parameters)[1:]) if method else None
        if found in self.signatures:
            return None
        return f"{self.owner.__name__}.{self.name} " + ("is missing" if found is None else f"takes ({found})")


_patches: list[_Patch] = []
_session: "Session | None" = None


def _patch(owner: type, name: str, *signatures: str) -> Callable[[Original], Original]:
    """Registers a wrapper, which is called with dbt's own method and then that method's arguments."""

    def register(wrapper: Original) -> Original:
        _patches.append(_Patch(owner, name, signatures, wrapper))
        return wrapper

    return register


def mismatches() -> list[str]:
    """Lists how the installed dbt differs from the versions that the patches were written for."""
    return [mismatch for patch in _patches if (mismatch := patch.mismatch)]


@functools.cache
def install() -> None:
    gc.freeze()  # Spare the garbage collector dbt's modules: each pass through them takes a tenth of a second.
    if found := mismatches():
        raise RuntimeError(
            f"layergate cannot gate this dbt-core: {'; '.join(found)}. Install the version in constraints.txt."
        )
    originals = [getattr(patch.owner, patch.name) for patch in _patches]
    for patch, original in zip(_patches, originals, strict=True):
        setattr(patch.owner, patch.name, _wrapped(patch.wrapper, original))


def _wrapped(wrapper: Original, original: Original) -> Original:
    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        with as_dbt_errors():
            return wrapper(original, *args, **kwargs)

    return method


def _is_ours(config: Any) -> bool:
    return is_gated(Path(config.project_root))


# Parsing and compiling


@_patch(ManifestLoader, "load", "")
def _extend_manifest(load: Original, loader: Any) -> Any:
    """Adds our tags, edges and suite tests to the manifest.

    This happens after dbt has saved its partial parse, so a level or a suite that the user removes does not linger
    there.
    """
    manifest, config = load(loader), loader.root_project
    if _is_ours(config):
        from layergate.dbt.suite_tests import add_suite_tests

        engine_for(config).configure()
        root = Path(config.project_root)
        structure = load_structure(root)
        project = read_project(manifest, config, root, structure)
        if structure.views == "store":
            from layergate.dbt.data_tests import read_tests
            from layergate.dbt.views import store_views

            store_views(manifest, replace(project, tests=list(read_tests(manifest))))
        add_level_tags(manifest, project)
        order_zippers(manifest, project)
        add_suite_tests(manifest, project)
        manifest.layergate_project = project
    return manifest


@_patch(Manifest, "writable_manifest", "")
def _write_test_order(writable: Original, manifest: Any) -> Any:
    with showing_test_order(manifest):
        return writable(manifest)


@_patch(ListTask, "generate_json", "")
def _list_test_order(generate: Original, task: Any) -> Any:
    with showing_test_order(task.manifest):
        return list(generate(task))


@_patch(ContextConfig, "build_config_dict", "base, rendered, patch_config_dict")
def _allow_contracts(build: Original, context: Any, *args: Any, **kwargs: Any) -> Any:
    """A loaded model's columns follow its SQL unless it says `fail`, but dbt refuses a contract beside the default."""
    calls = context._config_call_dict
    if calls.get("incremental_strategy") not in ("days", "keys") or not _is_ours(context._active_project):
        return build(context, *args, **kwargs)

    def built_with(**more: str) -> Any:
        other = copy.copy(context)
        other._config_call_dict = calls | more
        return build(other, *args, **kwargs)

    fails = built_with(materialized="table").get("on_schema_change") == "fail"
    return built_with(on_schema_change="fail" if fails else "append_new_columns")


@_patch(Compiler, "_compile_code", "node, manifest, extra_context")
def _declare(compile_code: Original, compiler: Any, node: Any, manifest: Any, extra_context: Any = None) -> Any:
    def compile_with(names: dict[str, Any]) -> Any:
        return compile_code(compiler, node, manifest, {**(extra_context or {}), **names})

    if not _is_ours(compiler.config):
        return compile_with({})
    return compile_with_layer_macros(compile_with, compiler.config, node, manifest)


@_patch(Compiler, "_recursively_prepend_ctes", "model, manifest, extra_context")
def _fill_in_calls(prepend: Original, compiler: Any, *args: Any) -> Any:
    node, ctes = prepend(compiler, *args)
    fill_in(node, compiler.config)
    return node, ctes


# The invocation


@_patch(RunTask, "safe_run_hooks", "adapter, hook_type, extra_context")
def _announce(run_hooks: Original, task: Any, adapter: Any, hook_type: Any, context: dict[str, Any]) -> Any:
    """Sets `layergate_version`. The hook that `layergate init` adds stops dbt unless it finds this variable."""
    ours = {"layergate_version": __version__} if _is_ours(task.config) else {}
    return run_hooks(task, adapter, hook_type, context | ours)


@_patch(RunTask, "execute_with_hooks", "selected_uids")
def _run_gated(execute: Original, task: Any, selected: Any) -> Any:
    global _session
    if not _is_ours(task.config) or isinstance(task, FreshnessTask):
        return execute(task, selected)
    from layergate.dbt.closing import close_build
    from layergate.dbt.session import Session

    adapter, is_test = get_adapter(task.config), isinstance(task, TestTask)
    session = Session(task, adapter, selected, chosen_days.get())
    task.job_queue = with_edges(task.job_queue, session.project.gating.edges)
    with session.testing() if is_test else session.building(task.node_results):
        _session = session
        try:
            outcome = execute(task, selected)
        finally:
            _session = None
        if not is_test:
            close_build(session, adapter, task.node_results, builds_exposures=isinstance(task, BuildTask))
        outcome.results = task.node_results
        return outcome


@_patch(GraphQueue, "_get_scores", "graph")
def _order_by_level(get_scores: Original, queue: Any, graph: Any) -> Any:
    return by_level(get_scores(queue, graph), queue.manifest)


@_patch(GraphQueue, "get", "block, timeout")
def _wait_for_free_thread(get: Original, queue: Any, *args: Any, **kwargs: Any) -> Any:
    if _session:
        wait_for_a_thread(queue, _session.dbt_config.threads)
    return get(queue, *args, **kwargs)


@_patch(RunTask, "_handle_result", "result")
def _record(handle: Original, task: Any, result: Any) -> None:
    if not _session:
        return handle(task, result)
    from layergate.dbt.testing import is_suite_of_source

    skipped = task._skipped_children
    earlier = set(skipped) if is_suite_of_source(_session, result.node) else None
    handle(task, result)
    _session.finished(result)
    # A source's readers are blocked by their own gates, and a test that has blocked its model is reported as failed.
    for node_id in _session.run.blocking_tests if earlier is None else set(skipped) - earlier:
        skipped.pop(node_id, None)
    if result.node.is_ephemeral_model and result.status == "skipped":  # dbt would call that a compilation error
        skipped.update({child: None for child, why in list(skipped.items()) if why is result})
    return None


# One node


@_patch(BaseRunner, "safe_run", "manifest")
def _redact_errors(run: Original, runner: Any, manifest: Any) -> Any:
    if not _is_ours(runner.config):
        return run(runner, manifest)
    from layergate.dbt.redaction import run_redacted

    def may_show(message: str) -> bool:
        from layergate.dbt.privacy import may_show_error  # only a node that fails pays for it

        return may_show_error(message, runner, manifest, _session.run.privacy if _session else None)

    return run_redacted(functools.partial(run, runner, manifest), runner, may_show)


@_patch(ModelRunner, "compile_and_execute", "manifest, ctx")
def _run_node(run: Original, runner: Any, *args: Any) -> Any:
    node = _session and _session.project.nodes.get(runner.node.unique_id)
    if not _session or not node or node.materialized == "ephemeral" or isinstance(runner, MicrobatchBatchRunner):
        return run(runner, *args)
    from layergate.dbt.preflight import preflight

    _session.run.journal.start(node)
    preflight(_session, runner.adapter, runner.node)
    result = run(runner, *args)
    _session.summarise(node, result)
    return result


@_patch(ModelRunner, "compile", "manifest")
def _hold_writes_of_jinja(compile_model: Original, runner: Any, manifest: Any) -> Any:
    if not (_session and _session.engine.has_transactions and _session.run.gates(runner.node.unique_id)):
        return compile_model(runner, manifest)
    node = _session.project.nodes[runner.node.unique_id]
    if node.loads:  # its plan decides whether it is built at all
        return compile_model(runner, manifest)
    from layergate.dbt.stages.compiling import holding_writes

    with holding_writes(runner.adapter, _session.engine.dialect.name, node.relation):
        return compile_model(runner, manifest)


_EXECUTE_MODEL = "hook_ctx, context_config, model, context, materialization_macro"


@_patch(ModelRunner, "_execute_model", _EXECUTE_MODEL, f"{_EXECUTE_MODEL}, manifest")
@_patch(MicrobatchBatchRunner, "_execute_model", _EXECUTE_MODEL, f"{_EXECUTE_MODEL}, manifest")
def _gate(
    execute: Original, runner: Any, hook: Any, config: Any, model: Any, context: Any, macro: Any, *more: Any
) -> Any:
    def materialize(with_macro: Any) -> Any:
        return execute(runner, hook, config, model, context, with_macro, *more)

    if not _session:
        return materialize(macro)
    from layergate.dbt.gating import build_gated
    from layergate.dbt.materialization import Materialization

    _session.ledger.locks.check()
    with _session.engine.building(context):
        if not _session.run.gates(model.unique_id):
            return materialize(macro)
        # dbt adds the batch to the context only when the materialization starts.
        if isinstance(runner, MicrobatchBatchRunner):
            context.update(MicrobatchBuilder.build_jinja_context_for_batch(model, runner.incremental_batch))
        with _session.locks[model.unique_id]:
            return build_gated(_session, Materialization(runner.adapter, model, context, macro, materialize))


@_patch(MicrobatchModelRunner, "execute", "model, manifest")
def _gate_microbatch_refresh(execute: Original, runner: Any, model: Any, manifest: Any) -> Any:
    from layergate.dbt.microbatch import is_full_refresh, refresh_in_staging_table

    if _session and _session.run.gates(model.unique_id) and is_full_refresh(runner, model):
        return refresh_in_staging_table(runner, model, manifest, lambda aside: execute(runner, aside, manifest))
    return execute(runner, model, manifest)


@_patch(MicrobatchModelRunner, "after_execute", "result")
def _print_partial_success(print_result: Original, runner: Any, result: Any) -> Any:
    """dbt prints OK unless the message holds these words, and a block's message has taken their place."""
    if _session and result.status == "partial success":
        if not result.message.startswith("PARTIAL SUCCESS"):
            warn(result.message)  # dbt's summary leaves a partial success out
        result, batches = copy.copy(result), result.batch_results
        result.message = f"PARTIAL SUCCESS ({len(batches.successful)}/{len(batches.successful + batches.failed)})"
    return print_result(runner, result)


@_patch(TestRunner, "compile", "manifest")
def _compile_once(compile_test: Original, runner: Any, manifest: Any) -> Any:
    if not _session:
        return compile_test(runner, manifest)
    from layergate.dbt.testing import known_sql

    if (sql := known_sql(_session, runner.node)) is None:
        return compile_test(runner, manifest)
    runner.node.compiled_code, runner.node.compiled, runner.node.extra_ctes_injected = sql, True, True
    return runner.compiler._write_node(runner.node)


@_patch(TestRunner, "execute", "test, manifest")
def _test_once(execute: Original, runner: Any, test: Any, manifest: Any) -> Any:
    if not _session:
        return execute(runner, test, manifest)
    from layergate.dbt.testing import run_test

    return run_test(_session, runner, test, lambda: execute(runner, test, manifest))
