"""The entry point. Exit status: 0 passed, 1 blocked or failed, 2 a mistake in usage or configuration."""

from typing import Annotated

import typer

from layergate import __version__
from layergate.cli import docs, init, status
from layergate.errors import UserError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown"
)
for command in (init.init, status.status, docs.docs):
    app.command()(command)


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
    try:
        app(prog_name="layergate")
    except UserError as error:
        typer.echo(f"Error: {error}", err=True)
        raise SystemExit(2) from None
