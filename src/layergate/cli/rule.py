from typing import Annotated

import typer
from rich.table import Table
from rich.text import Text

from layergate.cli.helptext import Command, Group
from layergate.cli.options import Json, ProfilesDir, ProjectDir, Target, console, print_json
from layergate.errors import UserError
from layergate.gate.message import sample_lines
from layergate.project.place import Place
from layergate.text import count

DAYS_SHOWN = 60
app = typer.Typer(
    cls=Group,
    no_args_is_help=True,
    help="""Try a rule on a model's published rows, add it to the model's suite, or remove one.

    Example: `layergate rule try dwd_orders expect_column_values_to_be_between column=amount min_value=0`
    """,
)
Kind = Annotated[str, typer.Argument(metavar="TYPE", help="An expectation. `expect_` can be left out.")]
Settings = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[KEY=VALUE]...", help="Its arguments, `severity`, and keys of `meta` such as `quarantine`."
    ),
]


@app.command("try", cls=Command)
def try_(
    model: str,
    kind: Kind,
    settings: Settings = None,
    json: Json = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Show a rule's verdict on each published day. It changes nothing, and exits with 1 if the rule would block."""
    from layergate.commands.rule import rules_of

    with rules_of(Place(project_dir, profiles_dir, target), model) as rules:
        trial = rules.tried(rules.adding(kind, _read(settings)).rule)
    if json:
        days = [{"day": day, **vars(verdict)} for day, verdict in trial.days.items()]
        print_json({"summary": trial.summary, "rule": vars(trial.result), "days": days})
        raise typer.Exit(int(trial.blocks))
    recent = list(trial.days)[-DAYS_SHOWN:]
    listed = {day: found for day, found in trial.days.items() if day in recent or found.verdict == "failed"}
    table = Table("Day", "Verdict", "Found", box=None, pad_edge=False)
    for day, found in listed.items():
        table.add_row(
            str(day), Text(found.verdict, {"failed": "red", "passed": "green"}.get(found.verdict, "dim")), found.detail
        )
    typer.echo(f"{model}: {trial.result.sentence}")
    if listed:
        console().print(table)
    if others := len(trial.days) - len(listed):
        typer.echo(f"It does not fail on the {count(others, 'earlier day')} that only --json lists.")
    typer.echo("\n".join([*(sample_lines(trial.result) if trial.result.sample else ()), trial.summary]))
    raise typer.Exit(int(trial.blocks))


@app.command(cls=Command)
def add(
    model: str,
    kind: Kind,
    settings: Settings = None,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Add a rule to the model's suite file, and show the change. Comments and layout stay."""
    from layergate.commands.rule import rules_of

    with rules_of(Place(project_dir, profiles_dir, target), model) as rules:
        rules.save(edit := rules.adding(kind, _read(settings)))
    runner = "`layergate monitor`" if edit.rule.after_publish or edit.rule.judges == "health" else "build"
    typer.echo(f"{edit.diff}\nAdded {edit.rule.id}. The next {runner} checks the published rows against it too.")


@app.command(cls=Command)
def remove(
    model: str,
    rule: Annotated[str, typer.Argument(help="Its id, as `layergate status MODEL` shows it, or its type.")],
    settings: Settings = None,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Remove a rule from the model's suite file, and show the change."""
    from layergate.commands.rule import rules_of

    with rules_of(Place(project_dir, profiles_dir, target), model) as rules:
        rules.save(edit := rules.file.removing(rules.find(rule, _read(settings))), is_removal=True)
    typer.echo(f"{edit.diff}\nRemoved {edit.rule.id}.")


def _read(settings: list[str] | None) -> dict[str, str]:
    for word in (word for word in settings or () if "=" not in word):
        raise UserError(f"Write `{word}` as KEY=VALUE, such as column=amount, with no space around the =.")
    return {key.strip(): value for key, _, value in (word.partition("=") for word in settings or ())}
