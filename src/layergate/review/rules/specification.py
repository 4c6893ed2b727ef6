"""Review rules on names, layers and what every model must declare."""

import re
from collections.abc import Iterator

from layergate.lineage.models import Lineage, ParsedModel
from layergate.review.findings import Issue, at_line, mention, rule, start_of


@rule("unparsed", "specification")
def unparsed(model: ParsedModel, lineage: Lineage) -> Iterator[Issue]:
    """SQL that cannot be read gets no other review, and its column lineage is unknown."""
    if model.problem:
        yield at_line(model, model.problem[1]), f"{model.problem[0]} Fix it or, if the engine accepts it, silence this."


@rule("naming", "specification")
def naming(model: ParsedModel, lineage: Lineage) -> Iterator[Issue]:
    """A name that does not give the layer and the business makes every reader look them up."""
    node, layers = model.node, lineage.project.config.layers
    if node.kind != "model":
        return
    if node.layer not in layers:
        yield start_of(model), f"It is in no layer's folder. Move it under one of: {', '.join(layers)}."
    elif not re.fullmatch(rf"{re.escape(node.layer)}(_[a-z0-9]+){{2,}}", node.unversioned_name or node.name):
        yield start_of(model), f"Name it `{node.layer}_<business>_<subject>`, in lower case."


@rule("layer-order", "specification")
def layer_order(model: ParsedModel, lineage: Lineage) -> Iterator[Issue]:
    """To read past a layer skips its cleaning and its rules; to read backwards makes layers depend on each other."""
    project, node = lineage.project, model.node
    layer = project.config.layers.get(node.layer)
    for parent in project.parents(node) if layer else ():
        is_own_step = parent.layer == node.layer and parent.materialized == "ephemeral"
        is_placed = parent.layer in project.config.layers or parent.kind in ("source", "seed")
        if layer and is_placed and not is_own_step and not {parent.layer, parent.kind} & set(layer.reads):
            problem = (
                f"It reads {parent.name} ({parent.layer}), and {node.layer} may read only {', '.join(layer.reads)}."
            )
            yield mention(model, parent.name.rpartition(".")[2]), problem


@rule("missing-description", "specification")
def missing_description(model: ParsedModel, lineage: Lineage) -> Iterator[Issue]:
    """Without its grain, a reader cannot know whether a join to the model multiplies rows."""
    if not model.node.description.strip():
        yield start_of(model), "Give it a `description` that starts with what one row is."


@rule("missing-owner", "specification")
def missing_owner(model: ParsedModel, lineage: Lineage) -> Iterator[Issue]:
    """When a model without an owner is blocked, nobody is told."""
    if not model.node.owner and model.node.holds_rows:
        yield start_of(model), "Give it a `meta.owner`."


@rule("missing-lifecycle", "specification")
def missing_lifecycle(model: ParsedModel, lineage: Lineage) -> Iterator[Issue]:
    """A table that nobody chose a lifetime for grows for ever."""
    if model.node.materialized in ("table", "incremental") and not model.node.has_lifecycle:
        yield start_of(model), "Give it a `meta.lifecycle`: a number of days such as `90d`, or `forever`."
