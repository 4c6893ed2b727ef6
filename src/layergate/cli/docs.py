from typing import Annotated

import typer

from layergate.cli.options import ProfilesDir, ProjectDir, Target
from layergate.project.place import Place


def docs(
    serve: Annotated[bool, typer.Option("--serve", help="Then serve it to this machine only.")] = False,
    edit: Annotated[
        bool, typer.Option("--edit", help="With --serve: add, try and change rules on each model's page.")
    ] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port for --serve.")] = 8580,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Write the site to target/site/. It opens from disk and needs no server.

    Example: `layergate docs --serve`
    """
    from layergate.commands.docs import serving, write_docs

    place = Place(project_dir, profiles_dir, target)
    if not (serve or edit):
        typer.echo(f"The site is at {write_docs(place)}")
        return
    with serving(place, port, edit=edit) as (server, link):
        typer.echo(f"Serving the site at {link} until you press Ctrl-C")
        if edit:
            typer.echo("Whoever has that link on this machine can change the files in expectations/.")
        server.serve_forever()
