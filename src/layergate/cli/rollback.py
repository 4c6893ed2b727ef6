import typer

from layergate.cli.options import ProfilesDir, ProjectDir, Target
from layergate.project.place import Place


def rollback(
    exposure: str, project_dir: ProjectDir = None, profiles_dir: ProfilesDir = None, target: Target = None
) -> None:
    """Restore a product's previous release, at every destination, and hold it there. The warehouse is not changed.

    Example: `layergate rollback morning_report`
    """
    from layergate.commands.rollback import roll_back

    roll_back(Place(project_dir, profiles_dir, target), exposure, typer.echo)


def resume(
    exposure: str, project_dir: ProjectDir = None, profiles_dir: ProfilesDir = None, target: Target = None
) -> None:
    """Release a product that a rollback holds, as the warehouse has it now. Builds then release it again.

    Example: `layergate resume morning_report`
    """
    from layergate.commands.rollback import resume as release

    raise typer.Exit(0 if release(Place(project_dir, profiles_dir, target), exposure, typer.echo) else 1)


def take_over(
    exposure: str,
    destinations: list[str],
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Make this project the one that releases a product to these destinations. Its next release replaces what is there.

    Example: `layergate take-over morning_report file ops_db`
    """
    from layergate.commands.rollback import take_over as take

    take(Place(project_dir, profiles_dir, target), exposure, destinations, typer.echo)
