"""Refuses what needs a higher level than the warehouse has."""

from collections.abc import Iterator

from layergate.errors import Location, UserError
from layergate.project.graph import Project
from layergate.rules.suites.loading import suite_files


def lacks(feature: str) -> str:
    return f"On this warehouse, layergate cannot {feature}."


def check_level(project: Project) -> None:
    errors = [
        *(() if project.runs_rules else _need_rules(project)),
        *(() if project.loads_models else _need_loading(project)),
    ]
    if errors:
        raise UserError.of_all([*errors, UserError("Nothing was built.")])


def _need_rules(project: Project) -> Iterator[UserError]:
    for path in sorted({project.relative(file) for files in suite_files(project).values() for file in files}):
        yield UserError(f"{lacks('run a suite')} Write its rules as dbt tests.", Location(path))
    for product in (product for product in project.products if product.release_to):
        yield UserError(f"{lacks(f'release {product.name}')} Remove its `release_to`.")


def _need_loading(project: Project) -> Iterator[UserError]:
    for node in project.nodes.values():
        if node.loads:
            yield UserError(
                f"{lacks('load a model by day or by key')} Make it an incremental model.", Location(node.path)
            )
        if node.renamed_from:
            yield UserError(
                f"{lacks('rename a table')} Rename it yourself, and remove `renamed_from`.", Location(node.path)
            )
