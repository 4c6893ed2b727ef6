"""The entry point. Exit status: 0 passed, 1 blocked or failed, 2 a mistake in usage or configuration."""

import io
import sys
from typing import Annotated

import typer

from layergate import __version__
from layergate.cli import (
    build,
    close,
    diff,
    docs,
    erase,
    expire,
    impact,
    incidents,
    ingest,
    init,
    monitor,
    new,
    profile,
    quarantine,
    releases,
    review,
    rollback,
    rule,
    run,
    selftest,
    status,
    waive,
)
from layergate.cli.helptext import Command, Group
from layergate.errors import UserError

app = typer.Typer(
    cls=Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown"
)
for with_dbt_flags in (build.build, run.run, diff.diff, close.close, close.reopen):
    app.command(cls=Command, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(
        with_dbt_flags
    )
for command in (
    status.status,
    docs.docs,
    init.init,
    new.new,
    ingest.ingest,
    profile.profile,
    waive.waive,
    quarantine.quarantine,
    expire.expire,
    erase.erase,
    review.review,
    impact.impact,
    monitor.monitor,
    incidents.incidents,
    releases.releases,
    rollback.rollback,
    rollback.resume,
    rollback.take_over,
    selftest.selftest,
):
    app.command(cls=Command)(command)
app.add_typer(rule.app, name="rule")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"layergate {__version__}")
        raise typer.Exit


@app.callback()
def layergate(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Gates for a layered dbt warehouse. Build with plain `dbt build`; these commands do the rest."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # cron's locale may have no letter for a name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="layergate")
    except UserError as error:
        typer.echo(f"Error: {error}", err=True)
        raise SystemExit(2) from None
