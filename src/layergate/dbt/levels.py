"""Refuses what needs SQL of our own, on a warehouse where only dbt's tests run."""

from layergate.errors import Location, UserError
from layergate.project.graph import Project
from layergate.rules.suites.loading import suite_files


def lacks(feature: str) -> str:
    return f"On this warehouse, layergate runs dbt's tests only, so it cannot {feature}."


def check_level(project: Project) -> None:
    if project.runs_rules:
        return
    suites = {project.relative(file) for files in suite_files(project).values() for file in files}
    found = [(path, "run a suite", "Write its rules as dbt tests") for path in sorted(suites)]
    for node in project.nodes.values():
        if node.loads:
            found.append((node.path, "load a model by day or by key", "Make it an incremental model"))
        if node.renamed_from:
            found.append((node.path, "rename a table", "Rename it yourself, and remove `renamed_from`"))
    errors = [UserError(f"{lacks(feature)} {cure}.", Location(path)) for path, feature, cure in found]
    for product in (product for product in project.products if product.release_to):
        errors.append(UserError(f"{lacks(f'release {product.name}')} Remove its `release_to`."))
    if errors:
        raise UserError.of_all([*errors, UserError("Nothing was built.")])
