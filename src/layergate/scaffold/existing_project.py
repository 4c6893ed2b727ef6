"""The settings that fit a dbt project which was written without layergate."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import mean

import yaml

from layergate.project.config import DEFAULT_LAYERS, INPUTS
from layergate.project.graph import Project

HOUSE_STYLE = ("naming", "missing-description", "missing-owner", "missing-lifecycle")
"""The review rules that are about our conventions, and not about wrong results."""


@dataclass(frozen=True)
class Fit:
    layers: Mapping[str, list[str]] = field(default_factory=dict)
    """With what each reads. Empty where the default layers fit."""
    meta_keys: Mapping[str, str] = field(default_factory=dict)
    has_models: bool = False

    def as_yaml(self) -> str:
        """To follow the template's own lines."""
        sections: list[tuple[str, dict[str, object]]] = []
        if self.layers:
            layers = {name: {"reads": reads} for name, reads in self.layers.items()}
            sections.append(("This project's folders, and what each of them reads today.", {"layers": layers}))
        if self.meta_keys:
            said = "This project uses these `meta` keys for something else, so layergate reads its own by another name."
            sections.append((said, {"meta_keys": dict(self.meta_keys)}))
        if self.has_models:
            said = "Review rules about names and documentation. Delete a line to switch its rule on."
            sections.append((said, {"review": {"rules": dict.fromkeys(HOUSE_STYLE, "off")}}))
        return "".join(f"\n# {said}\n{_dumped(section)}" for said, section in sections)


def fit(project: Project, taken_keys: Iterable[str]) -> Fit:
    """`project` must be read with no layers configured, so that each model's layer is its top folder."""
    has_models = any(node.kind == "model" and node.package == project.name for node in project.nodes.values())
    return Fit(_layers(project), {key: f"layergate_{key}" for key in sorted(taken_keys)}, has_models)


def _layers(project: Project) -> dict[str, list[str]]:
    """From the inputs to the products, by how far downstream each folder's models are on average."""
    depths: dict[str, int] = {}
    members = defaultdict(list)
    for node in project.in_order():
        depths[node.id] = max((depths[parent.id] + 1 for parent in project.parents(node)), default=0)
        if node.kind == "model" and node.package == project.name and node.layer not in ("model", *INPUTS):
            members[node.layer].append(node)
    if members.keys() <= DEFAULT_LAYERS.keys():
        return {}
    order = sorted(members, key=lambda layer: (mean(depths[node.id] for node in members[layer]), layer))
    read = {
        layer: {name for node in nodes for parent in project.parents(node) for name in (parent.layer, parent.kind)}
        for layer, nodes in members.items()
    }
    return {layer: [name for name in [*INPUTS, *order] if name in read[layer] or name == layer] for layer in order}


def _dumped(section: dict[str, object]) -> str:
    class Dumper(yaml.SafeDumper):
        pass

    Dumper.add_representer(list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True))
    return yaml.dump(section, Dumper=Dumper, sort_keys=False, allow_unicode=True)
