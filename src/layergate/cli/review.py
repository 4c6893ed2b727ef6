from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from layergate.cli.options import ProfilesDir, ProjectDir, Target, print_json
from layergate.project.place import Place
from layergate.text import count, shown

if TYPE_CHECKING:
    from layergate.commands.review import Reviewed


def review(
    output: Annotated[Literal["text", "json", "sarif"], typer.Option("--format")] = "text",
    write_baseline: Annotated[
        bool, typer.Option("--write-baseline", help="Accept today's findings; later runs report only new ones.")
    ] = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
) -> None:
    """Review SQL, naming, layering and rule coverage. It needs no built warehouse, and exits with 1 on findings.

    Example: `layergate review --format sarif > review.sarif`
    """
    from layergate.commands.review import review_project
    from layergate.review.sarif import as_sarif

    done = review_project(Place(project_dir, profiles_dir, target), accept=write_baseline)
    if write_baseline and output == "text":
        typer.echo(f"Wrote {count(done.known, 'finding')} to {done.baseline.name}. Commit it.")
    elif output == "text":
        _print_review(done)
    else:
        findings = done.review.findings
        print_json([vars(finding) for finding in findings] if output == "json" else as_sarif(findings, done.folder))
    raise typer.Exit(int(done.fails))


def _print_review(done: Reviewed) -> None:
    findings = done.review.findings
    for finding in findings:
        typer.echo(f"{finding.path}:{finding.line}: {finding.severity} [{finding.rule}] {shown(finding.message, 600)}")
    severities = ", ".join(f"{number} {name}" for name, number in Counter(f.severity for f in findings).items())
    known = f" {done.baseline.name} holds {done.known:,} more." if done.known else ""
    typer.echo((f"\n{count(len(findings), 'finding')}: {severities}." if findings else "No findings.") + known)
    shares = {
        "A1 and A2 models gated": (*done.review.gated, "over 90%"),
        "APP models served from DWS": (*done.review.summarised, "80%"),
    }
    for what, (part, whole, aim) in shares.items():
        if whole:
            typer.echo(f"{what}: {part} of {whole} ({part / whole:.0%}; the aim is {aim})")
    for line in done.review.account.lines():
        typer.echo(line)
    if findings:
        typer.echo("To silence one, put `-- layergate: ignore <rule>: <reason>` on its line or just above.")
