from __future__ import annotations

from textwrap import indent
from typing import TYPE_CHECKING, Any

import typer

from layergate.cli.options import Json, ProfilesDir, ProjectDir, Target, print_json
from layergate.project.place import Place
from layergate.text import count, some

if TYPE_CHECKING:
    from layergate.commands.monitor import Monitored


def monitor(
    json: Json = False, project_dir: ProjectDir = None, profiles_dir: ProfilesDir = None, target: Target = None
) -> None:
    """Run the health and after-publish rules, watch the deadlines, and deliver alerts that wait. For cron.

    Example: `layergate monitor --project-dir /srv/warehouse`
    """
    from layergate.commands.monitor import monitor_project

    done = monitor_project(Place(project_dir, profiles_dir, target))
    if json:
        print_json(_as_json(done))
    else:
        _print_text(done)
    for note in done.notes:
        typer.echo(note, err=True)
    raise typer.Exit(int(done.fails))


def _print_text(done: Monitored) -> None:
    local = done.project.config.local
    for problem in done.problems:
        typer.echo(f"{problem.title}\n{indent(problem.body, '  ')}")
    for outlook in done.outlooks:
        cycle, forecast = outlook.cycle, outlook.forecast
        if not forecast:
            typer.echo(f"{cycle.product.name} is ready for {local(cycle.due)}.")
        elif outlook.waits_for:
            typer.echo(
                f"{cycle.product.name} is not ready for {local(cycle.due)}: it waits for {some(outlook.waits_for)}."
            )
        elif not forecast.is_at_risk:
            start = f" Its latest safe start is {local(min(forecast.latest_starts.values()))}." if forecast.path else ""
            typer.echo(f"{cycle.product.name} is next due {local(cycle.due)}, and is not built yet.{start}")
    rules = [rule for found in done.results.values() for rule in found]
    typer.echo(f"{sum(rule.passed for rule in rules)} of {count(len(rules), 'rule')} passed.")
    if done.deferred:
        names = some([done.project.nodes[node_id].name for node_id in done.deferred])
        typer.echo(
            f"{count(sum(map(len, done.deferred.values())), 'rule')} deferred while the warehouse is in use: {names}"
        )


def _as_json(done: Monitored) -> dict[str, Any]:
    names = {node.id: node.name for node in done.project.nodes.values()}
    deadlines = [
        {
            "product": outlook.cycle.product.name,
            "due": outlook.cycle.due,
            "state": outlook.state,
            "waits_for": outlook.waits_for,
            "critical_path": [node.name for node in forecast.path] if forecast else [],
            "latest_safe_starts": {names[i]: at for i, at in forecast.latest_starts.items()} if forecast else {},
        }
        for outlook in done.outlooks
        for forecast in [outlook.forecast]
    ]
    models = [
        {"name": names[node_id], "rules": list(map(vars, rules)), "deferred": done.deferred.get(node_id, [])}
        for node_id, rules in done.results.items()
    ]
    problems = [{key: vars(one)[key] for key in ("kind", "subject", "title", "body")} for one in done.problems]
    return {"problems": problems, "deadlines": deadlines, "models": models}
