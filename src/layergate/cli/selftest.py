import typer

from layergate.cli.options import ProfilesDir, ProjectDir, Target
from layergate.project.place import Place


def selftest(project_dir: ProjectDir = None, profiles_dir: ProfilesDir = None, target: Target = None) -> None:
    """Check that failing tests hold rows back on your warehouse, with a few tiny tables in a scratch schema.

    Example: `layergate selftest --target prod`
    """
    from layergate.commands.selftest import selftest

    findings = selftest(Place(project_dir, profiles_dir, target), typer.echo)
    for finding in findings:
        word = "FAILED" if finding.failure else "not in dbt" if finding.lacking else "ok"
        typer.echo(f"{word:<12}{finding.kind.replace('_', ' ')}")
        if said := finding.failure or finding.lacking:
            typer.echo(f"{'':<12}{said if finding.failure else said[:200]}")
    if any(finding.failure for finding in findings) or all(finding.lacking for finding in findings):
        raise typer.Exit(1)
