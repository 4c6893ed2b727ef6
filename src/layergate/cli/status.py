from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table
from rich.text import Text

from layergate.cli.options import Json, ProfilesDir, ProjectDir, Target, console, print_json
from layergate.gate.message import exceptions
from layergate.health.problems import is_skipped
from layergate.health.wording import decided, left_alone
from layergate.project.place import Place
from layergate.text import count, day_list, shown, some

if TYPE_CHECKING:
    from layergate.commands.status import ModelStatus, Status
    from layergate.project.config import Config

COLOURS = {
    "published": "green",
    "blocked": "red",
    "error": "red",
    "failed": "red",
    "skipped": "yellow",
    "interrupted": "yellow",
    "incomplete": "red",
    "late feed": "yellow",
}


def status(
    model: Annotated[str | None, typer.Argument(help="Show this model's rules.")] = None,
    json: Json = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Show the last result of each model, also while a build is running.

    Exits with 1 if any did not publish, has not loaded input that exists, or fails a test or a critical rule.

    Example: `layergate status dwd_flights_departures`
    """
    from layergate.commands.status import read_status
    from layergate.release.history import held_message

    found = read_status(Place(project_dir, profiles_dir, target), model)
    if json:
        print_json(found.as_json())
    else:
        _print_run(found)
        for product, since in found.held.items():
            typer.echo(f"HELD  {held_message(product, since, found.config)}")
        for check in found.failed_tests:
            typer.echo(f"FAILED  {check.name}: {check.result and check.result.detail}")
        if model:
            for version in found.models:
                _print_model(version, found.config)
        elif found.models:
            _print_models(found)
        scores = [
            f"{name} {score.passed * 100 // score.total}% "
            f"({', '.join([f'{score.passed}/{score.total}', *score.asides])})"
            for name, score in found.scores.items()
            if score.total
        ]
        if scores:
            typer.echo(f"Rules passed: {', '.join(scores)}")
        for line in found.account.lines():
            typer.echo(line)
    raise typer.Exit(0 if found.is_healthy else 1)


def _print_run(found: Status) -> None:
    run = found.run
    if run is None:
        typer.echo(f"Nothing has been built for the target {found.target} yet. Run `dbt build`.")
        return
    typer.echo(f"Target {found.target}: `{run.command}` {run.status}, started {found.config.local(run.started_at)}")
    if found.building:
        typer.echo(f"Building now: {some(found.building)}")


def _print_models(found: Status) -> None:
    table = Table("Model", "Level", "Status", "Rules", "Note", box=None, pad_edge=False)
    table.columns[0].overflow = "fold"
    for model in sorted(found.models, key=_urgency):
        result = model.result
        rules = f"{sum(rule.passed for rule in result.rules)}/{len(result.rules)}" if result.rules else "-"
        table.add_row(
            model.entry.name, model.entry.level, Text(_state(model), COLOURS[_state(model)]), rules, _note(model)
        )
    console().print(table)
    for gap in (gap for model in found.models if not model.missing_upstream for gap in model.gaps()):
        typer.echo(gap)
    if frozen := next((m for m in found.models if m.coverage.frozen or m.coverage.spared), None):
        typer.echo(f"For the days that are left alone, and how to redo them: layergate status {frozen.entry.name}")
    if troubled := next((m for m in found.models if _state(m) in ("blocked", "error", "failed")), None):
        typer.echo(f"For the details: layergate status {troubled.entry.name}")


def _urgency(model: ModelStatus) -> tuple[bool, ...]:
    """A sort key: causes, then what follows from them, then warnings, and last the models with nothing to say."""
    state = _state(model)
    is_cause = state in ("blocked", "error", "failed", "interrupted") and not is_skipped(model.result)
    return not is_cause, state == "published", not any(rule.warns for rule in model.result.rules)


def _state(model: ModelStatus) -> str:
    if model.result.status != "published":
        return model.result.status
    if model.has_failed_check:
        return "failed"
    return "incomplete" if model.is_incomplete else "late feed" if model.late_feed else "published"


def _note(model: ModelStatus) -> str:
    result, coverage = model.result, model.coverage
    notes = [rule.sentence for rule in result.rules if rule.blocks][:1]
    notes += [f"the waiver of {waiver.day} is revoked" for waiver in model.revoked][:2]
    if coverage.missing:
        notes.append(f"missing {day_list(coverage.missing, 2)}")
    else:
        notes += [f"{name} is missing {day_list(days, 2)}" for name, days in model.missing_upstream.items()][:2]
    notes += [f"no file for {day_list(model.late_feed.late, 2)}"] if model.late_feed else []
    notes += exceptions(result, result.rules)
    notes += [f"stale: waits for {some(result.stale_from)}"] if result.stale_from else []
    notes += [count(len(result.notes), "note")] if result.notes else []
    notes += [f"closed through {coverage.closed_through}"] if coverage.closed_through else []
    notes += [
        f"changes wait for {day_list(days, 2)}"
        if reason == "closed"
        else f"{count(len(days), 'day')} frozen ({reason})"
        for reason, days in coverage.frozen.items()
    ]
    notes += [f"{count(len(coverage.spared), 'rule')} not applied to older days"] if coverage.spared else []
    notes += ["checked, not guarded"] if result.rules and not result.guarded else []
    return "; ".join(notes)


def _print_model(model: ModelStatus, config: Config) -> None:
    entry, result = model.entry, model.result
    facts = [
        _state(model),
        *([count(result.rows, "row") + " in the batch"] if result.rows is not None else []),
        _note(model),
    ]
    typer.echo(f"\n{entry.name} ({entry.layer}, {entry.level}): {', '.join(filter(None, facts))}")
    if result.rules:
        table = Table("Result", "Severity", "Rule", "Found", "Id", box=None, pad_edge=False)
        table.columns[-1].overflow = "fold"
        for rule in result.rules:
            verdict = (
                (Text("passed", "green") if rule.judged else Text("not judged", "dim"))
                if rule.success
                else Text("waived" if rule.waiver else "failed", "red" if rule.blocks else "yellow")
            )
            table.add_row(verdict, rule.severity, rule.sentence, rule.detail, rule.id)
        console().print(table)
    for sentence in [*model.gaps(), *left_alone(entry.name, model.coverage)]:
        typer.echo(sentence)
    for decision in model.coverage.decisions:
        typer.echo(decided(decision, config))
    for waiver in model.waivers:
        typer.echo(f"Waiver: {waiver.rule_id} on {waiver.day}, by {waiver.given_by}: {shown(waiver.reason, 500)}")
    for note in result.notes:
        typer.echo(f"Note: {shown(note, 500)}")
    if result.message:
        typer.echo(f"\n{result.message}")
