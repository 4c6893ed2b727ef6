from datetime import date
from typing import Annotated

import typer

from layergate.cli.options import ProfilesDir, ProjectDir, Target, parse_day
from layergate.project.place import Place


def waive(
    model: str,
    rule: Annotated[str, typer.Argument(help="Its id, as `layergate status MODEL` shows it.")],
    day: Annotated[
        date,
        typer.Option(
            "--date",
            parser=parse_day,
            metavar="DAY",
            help="The day in the model's partition column, or else the business day.",
        ),
    ],
    reason: Annotated[str, typer.Option(help="Why the data is right.")],
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Let one rule pass for one day, on record.

    Example: `layergate waive ods_shop_orders expect_metric_to_be_typical --date 2024-12-25 --reason "Shops closed"`
    """
    from layergate.commands.waive import waive_rule

    waiver = waive_rule(Place(project_dir, profiles_dir, target), model, rule, day, reason)
    typer.echo(f"Waived {waiver.rule_id} on {model} for {day}. Build again to publish that day.")
