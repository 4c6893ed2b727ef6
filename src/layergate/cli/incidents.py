from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from layergate.cli.options import Json, ProfilesDir, ProjectDir, Target, console, print_json
from layergate.errors import UserError
from layergate.project.durations import in_words
from layergate.project.place import Place
from layergate.text import count, shown

if TYPE_CHECKING:
    from layergate.health.incidents import Summary
    from layergate.ledger.records import Incident
    from layergate.project.config import Config


def incidents(
    number: Annotated[int | None, typer.Argument(help="Show or annotate this one.")] = None,
    ack: Annotated[bool, typer.Option("--ack", help="Say that you are on it.")] = False,
    cause: Annotated[str | None, typer.Option(help="What went wrong.")] = None,
    prevention: Annotated[str | None, typer.Option(help="What keeps it from happening again.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="List closed ones too.")] = False,
    json: Json = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """List incidents, acknowledge one, or record its cause and prevention. A fault stays open until it has both.

    Example: `layergate incidents 7 --cause "The export ran twice" --prevention "A done marker"`
    """
    from layergate.commands.incidents import annotate, list_incidents
    from layergate.health.incidents import summary

    place = Place(project_dir, profiles_dir, target)
    if number is not None:
        annotate(place, number, acknowledge=ack, cause=cause, prevention=prevention)
    elif ack or cause or prevention:
        raise UserError("Give the incident's number, as in `layergate incidents 7 --ack`.")
    config, found = list_incidents(place)
    listed = [one for one in found if (one.id == number if number else everything or one.state != "closed")]
    totals = summary(found)
    if json:
        repair = totals.time_to_repair.total_seconds() if totals.time_to_repair is not None else None
        rows = [vars(one) | {"state": one.state} for one in listed]
        print_json({"incidents": rows} | vars(totals) | {"time_to_repair": repair, "noisiest": dict(totals.noisiest)})
    elif number:
        _print_one(config, listed[0])
    else:
        _print_list(config, listed, totals)


def _print_one(config: Config, incident: Incident) -> None:
    typer.echo(f"{incident.id}: {incident.title}\n{incident.body}\n")
    facts = {
        "State": incident.state + (" (a fault)" if incident.is_fault else ""),
        "Opened": config.local(incident.opened_at),
        incident.ending.capitalize(): incident.recovered_at and config.local(incident.recovered_at),
        "Acknowledged": incident.acknowledged_at
        and f"{config.local(incident.acknowledged_at)} by {incident.acknowledged_by}",
        "Cause": incident.cause,
        "Prevention": incident.prevention,
    }
    for label, value in facts.items():
        if value:
            typer.echo(f"{label:<14}{shown(value, 2000)}")


def _print_list(config: Config, listed: list[Incident], totals: Summary) -> None:
    table = Table("", "State", "Opened", "What", box=None, pad_edge=False)
    for one in listed:
        table.add_row(
            str(one.id), one.state + (", fault" if one.is_fault else ""), config.local(one.opened_at), one.title
        )
    if listed:
        console().print(table)
    repair = f" Median time to repair: {in_words(totals.time_to_repair)}." if totals.time_to_repair is not None else ""
    states = totals.by_state and f": {totals.by_state}"
    typer.echo(f"{count(totals.total, 'incident')}{states}. {count(totals.faults, 'fault')}.{repair}")
    if totals.noisiest:
        typer.echo(
            "\n".join(["Noisiest rules:", *(f"  {times:>3}  {shown(rule, 200)}" for rule, times in totals.noisiest)])
        )
