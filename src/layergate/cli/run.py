import atexit
import os
import signal
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from threading import Event
from time import monotonic
from typing import Annotated

import typer

from layergate.cli.options import ProfilesDir, ProjectDir, Target
from layergate.errors import UserError
from layergate.project.durations import parse_duration
from layergate.project.place import Place

_RESTARTED = "LAYERGATE_RESTARTED"
_ONLY_ONCE = ("--full-refresh", "-f", "--empty", "--sample")


def run(
    context: typer.Context,
    every: Annotated[
        str | None, typer.Option(metavar="TIME", help="Start a round this often, such as 30s, until it is stopped.")
    ] = None,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Ingest, build, release and monitor. Any other option, such as `-s`, goes to `dbt build`.

    Example: `layergate run --every 30s -s +exposure:departures_board`
    """
    from layergate.commands.build import only
    from layergate.commands.run import Rounds

    place, flags = Place(project_dir, profiles_dir, target), context.args
    if every is None:
        raise typer.Exit(Rounds(place, flags, typer.echo, repeats=False).play())
    try:
        seconds = parse_duration(every).total_seconds()
    except ValueError:
        raise UserError("--every takes a length of time, such as 30s, 5m or 1h.") from None
    if once := only(flags, *_ONLY_ONCE):
        raise UserError(f"{once[0]} would apply to every round. Run it once, without --every.")
    is_chosen = only(flags, "--log-level", "--debug", "-d", "--quiet", "-q")
    _repeat(place, flags if is_chosen else [*flags, "--log-level", "warn"], seconds)


def _repeat(place: Place, flags: Sequence[str], seconds: float) -> None:
    """A signal lets the round finish. A changed project gets a new process, which holds nothing of the old one."""
    from layergate.commands.run import Rounds

    stop, rounds, problem = Event(), None, ""

    def finish_round(number: int, _: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)  # a second one ends it at once

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, finish_round)
    if not os.environ.get(_RESTARTED):  # a mistake at the start is the user's to see at once
        rounds = Rounds(place, flags, _say, repeats=True)
    while not stop.is_set():
        started = monotonic()
        if rounds and rounds.has_changed():
            _say("The project has changed, so it is read again.")
            atexit._run_exitfuncs()  # which `exec` would skip
            os.execve(
                sys.executable, [sys.executable, "-m", "layergate", *sys.argv[1:]], os.environ | {_RESTARTED: "1"}
            )
        try:
            rounds = rounds or Rounds(place, flags, _say, repeats=True)
            rounds.play()
            problem = ""
        except UserError as error:
            if problem != (problem := str(error)):
                _say(problem)
        stop.wait(max(seconds - (monotonic() - started), 0))
    _say("Stopped.")


def _say(text: str) -> None:
    typer.echo(f"{datetime.now(UTC):%H:%M:%S}  {text}")
