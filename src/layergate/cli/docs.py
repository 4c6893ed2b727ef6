from typing import Annotated

import typer

from layergate.cli.options import ProfilesDir, ProjectDir, Target
from layergate.project.place import Place


def docs(
    serve: Annotated[bool, typer.Option("--serve", help="Then serve it to this machine only.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port for --serve.")] = 8580,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Write the site to target/site/. It opens from disk and needs no server.

    Example: `layergate docs --serve`
    """
    from layergate.commands.docs import site_server, write_docs

    index = write_docs(Place(project_dir, profiles_dir, target))
    typer.echo(f"The site is at {index}")
    if serve:
        with site_server(index.parent, port) as server:
            typer.echo(f"Serving it at http://127.0.0.1:{server.server_port}/ until you press Ctrl-C")
            server.serve_forever()
