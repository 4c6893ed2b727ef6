from datetime import date
from typing import Annotated

import typer
from rich.table import Table

from layergate.cli.options import Json, ProfilesDir, ProjectDir, Target, console, parse_day, print_json
from layergate.errors import UserError
from layergate.project.place import Place
from layergate.text import shown


def waive(
    model: Annotated[str | None, typer.Argument()] = None,
    rule: Annotated[str | None, typer.Argument(help="Its id, as `layergate status MODEL` shows it.")] = None,
    day: Annotated[
        date | None,
        typer.Option(
            "--date",
            parser=parse_day,
            metavar="DAY",
            help="The day in the model's partition column, or else the business day.",
        ),
    ] = None,
    reason: Annotated[str | None, typer.Option(help="Why the data is right.")] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Take the waiver back.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="List the waivers, of all models or of one.")] = False,
    json: Json = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Let one rule pass for one day, on record. Also lists waivers, and revokes them.

    Example: `layergate waive ods_shop_orders expect_metric_to_be_typical --date 2024-12-25 --reason "Shops closed"`
    """
    from layergate.commands.waive import revoke_waiver, waive_rule

    place = Place(project_dir, profiles_dir, target)
    if listing:
        if rule or day or reason is not None or revoke:
            raise UserError("--list takes only a model and --json.")
        _list(place, model, json)
    elif not (model and rule and day) or json:
        raise UserError("Give a model, a rule and --date, with --reason or --revoke. Or give --list, which has --json.")
    elif revoke:
        if reason is not None:
            raise UserError("--revoke takes no --reason. Leave it out.")
        for line in revoke_waiver(place, model, rule, day):
            typer.echo(line)
    else:
        waiver = waive_rule(place, model, rule, day, reason or "")
        typer.echo(f"Waived {waiver.rule_id} on {model} for {day}. Build again to publish that day.")


def _list(place: Place, model: str | None, json: bool) -> None:
    from layergate.commands.waive import list_waivers

    config, found = list_waivers(place, model)
    if json:
        print_json({"waivers": [{"model": name, "state": waiver.state} | vars(waiver) for name, waiver in found]})
        return
    table = Table("Model", "Day", "Rule", "Given", "Reason", "State", box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for name, waiver in found:
        revoked = f" ({waiver.revoked_by}, {config.local(waiver.revoked_at)})" if waiver.revoked_at else ""
        given = f"{waiver.given_by}, {config.local(waiver.given_at)}"
        table.add_row(name, str(waiver.day), waiver.rule_id, given, shown(waiver.reason, 500), waiver.state + revoked)
    console().print(table if found else "There are no waivers.")
