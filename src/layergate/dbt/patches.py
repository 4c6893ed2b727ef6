"""Every patch to dbt. They are checked at start-up, and are idle in a project without layergate.yml."""

import functools
import gc
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbt.adapters.factory import get_adapter
from dbt.compilation import Compiler
from dbt.graph import GraphQueue
from dbt.parser.manifest import ManifestLoader
from dbt.task.build import BuildTask
from dbt.task.freshness import FreshnessTask
from dbt.task.run import MicrobatchBatchRunner, MicrobatchModelRunner, ModelRunner, RunTask
from dbt.task.test import TestResultData, TestRunner, TestTask

from layergate import __version__
from layergate.dbt.invoke import chosen_days
from layergate.dbt.location import anchor_paths
from layergate.dbt.manifest import add_level_tags, order_zippers, read_project
from layergate.dbt.output import as_dbt_errors
from layergate.dbt.priority import by_level, wait_for_a_thread
from layergate.dbt.templates import compile_declaring, fill_in
from layergate.project.config import CONFIG_FILE, Config

if TYPE_CHECKING:
    from layergate.dbt.session import Session

Original = Callable[..., Any]

_patches: list[tuple[type, str, Original]] = []
_session: "Session | None" = None


def _patch(owner: type, name: str) -> Callable[[Original], Original]:
    """Register a wrapper, which is called with dbt's own method and then that method's arguments."""

    def register(wrapper: Original) -> Original:
        _patches.append((owner, name, wrapper))
        return wrapper

    return register


@functools.cache
def install() -> None:
    gc.freeze()  # dbt's modules are no garbage, and each search through them takes a tenth of a second
    missing = [f"{owner.__name__}.{name}" for owner, name, _ in _patches if not hasattr(owner, name)]
    if missing:
        raise RuntimeError(f"This dbt-core lacks {', '.join(missing)}. Install the version in constraints.txt.")
    originals = [getattr(owner, name) for owner, name, _ in _patches]
    for (owner, name, wrapper), original in zip(_patches, originals, strict=True):
        setattr(owner, name, _wrapped(wrapper, original))


def _wrapped(wrapper: Original, original: Original) -> Original:
    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        with as_dbt_errors():
            return wrapper(original, *args, **kwargs)

    return method


def _is_ours(config: Any) -> bool:
    return Path(config.project_root, CONFIG_FILE).is_file()


@_patch(ManifestLoader, "load")
def _tag_levels(load: Original, loader: Any) -> Any:
    """After dbt has saved its parse, so that a level that is taken away leaves no tag behind."""
    manifest = load(loader)
    if _is_ours(loader.root_project):
        anchor_paths(loader.root_project)
        project = read_project(manifest, loader.root_project, Path(loader.root_project.project_root), Config())
        add_level_tags(manifest, project)
        order_zippers(manifest, project)
    return manifest


@_patch(Compiler, "_compile_code")
def _declare(compile_code: Original, compiler: Any, node: Any, manifest: Any, extra_context: Any = None) -> Any:
    def compile_with(names: dict[str, Any]) -> Any:
        return compile_code(compiler, node, manifest, {**(extra_context or {}), **names})

    return (
        compile_declaring(compile_with, compiler.config, node, manifest)
        if _is_ours(compiler.config)
        else compile_with({})
    )


@_patch(Compiler, "_recursively_prepend_ctes")
def _fill_in_calls(prepend: Original, compiler: Any, *args: Any) -> Any:
    node, ctes = prepend(compiler, *args)
    fill_in(node)
    return node, ctes


@_patch(RunTask, "safe_run_hooks")
def _announce(run_hooks: Original, task: Any, adapter: Any, hook_type: Any, context: dict[str, Any]) -> Any:
    """The hook that `layergate init` adds stops dbt unless it finds this variable."""
    ours = {"layergate_version": __version__} if _is_ours(task.config) else {}
    return run_hooks(task, adapter, hook_type, context | ours)


@_patch(RunTask, "execute_with_hooks")
def _run_gated(execute: Original, task: Any, selected: Any) -> Any:
    global _session
    if not _is_ours(task.config) or isinstance(task, TestTask | FreshnessTask):
        return execute(task, selected)
    from layergate.dbt.closing import close_build
    from layergate.dbt.session import Session

    adapter = get_adapter(task.config)
    session = Session(task, adapter, selected, chosen_days.get())
    with session.running(task.node_results):
        _session = session
        try:
            outcome = execute(task, selected)
        finally:
            _session = None
        close_build(session, adapter, task.node_results, builds_exposures=isinstance(task, BuildTask))
        outcome.results = task.node_results
        return outcome


@_patch(GraphQueue, "_get_scores")
def _order_by_level(get_scores: Original, queue: Any, graph: Any) -> Any:
    return by_level(get_scores(queue, graph), queue.manifest)


@_patch(GraphQueue, "get")
def _choose_late(get: Original, queue: Any, *args: Any, **kwargs: Any) -> Any:
    if _session:
        wait_for_a_thread(queue, _session.dbt_config.threads)
    return get(queue, *args, **kwargs)


@_patch(RunTask, "_handle_result")
def _record(handle: Original, task: Any, result: Any) -> None:
    handle(task, result)
    if _session:
        _session.finished(result)
        if result.node.is_ephemeral_model and result.status == "skipped":  # dbt would call that a compilation error
            task._skipped_children.update(
                {child: None for child, why in list(task._skipped_children.items()) if why is result}
            )


@_patch(ModelRunner, "compile_and_execute")
def _run_node(run: Original, runner: Any, *args: Any) -> Any:
    node = _session and _session.project.nodes.get(runner.node.unique_id)
    if not _session or not node or node.materialized == "ephemeral" or isinstance(runner, MicrobatchBatchRunner):
        return run(runner, *args)
    from layergate.dbt.preflight import preflight

    _session.journal.start(node)
    preflight(_session, runner.adapter, runner.node)
    result = run(runner, *args)
    _session.summarise(node, result)
    return result


@_patch(ModelRunner, "_execute_model")
@_patch(MicrobatchBatchRunner, "_execute_model")
def _gate(execute: Original, runner: Any, hook_ctx: Any, config: Any, model: Any, context: Any, macro: Any) -> Any:
    build = functools.partial(execute, runner, hook_ctx, config, model, context)
    if not _session or model.unique_id not in _session.suites:
        return build(macro)
    from layergate.dbt.gating import GatedBuild  # imports GX

    with _session.locks[model.unique_id]:
        return GatedBuild(_session, runner.adapter, model, context, macro).run(build)


@_patch(MicrobatchModelRunner, "execute")
def _refresh_whole(execute: Original, runner: Any, model: Any, manifest: Any) -> Any:
    from layergate.dbt.microbatch import is_full_refresh, refresh_aside

    if _session and model.unique_id in _session.suites and is_full_refresh(runner, model):
        return refresh_aside(runner, model, manifest, lambda aside: execute(runner, aside, manifest))
    return execute(runner, model, manifest)


@_patch(TestRunner, "execute_data_test")
def _skip_judged_test(execute: Original, runner: Any, test: Any, manifest: Any) -> Any:
    if _session and test.unique_id in _session.passed_tests and not test.should_store_failures:
        return TestResultData(failures=0, should_warn=False, should_error=False, adapter_response={})
    return execute(runner, test, manifest)
