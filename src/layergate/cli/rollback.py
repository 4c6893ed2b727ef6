import typer

from layergate.cli.options import ProfilesDir, ProjectDir, Target
from layergate.project.place import Place


def rollback(
    exposure: str, project_dir: ProjectDir = None, profiles_dir: ProfilesDir = None, target: Target = None
) -> None:
    """Restore a product's previous release, at every destination. The warehouse is not changed.

    Example: `layergate rollback morning_report`
    """
    from layergate.commands.rollback import roll_back

    roll_back(Place(project_dir, profiles_dir, target), exposure, typer.echo)
