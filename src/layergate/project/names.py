"""Finds the nodes that a user means by a name."""

from collections.abc import Mapping

from layergate.errors import UserError, did_you_mean


def ids_named(name: str, names: Mapping[str, str]) -> list[str]:
    """`names` has each node's name by its id. A model's version is `m_v2` or `m.v2`, and `m` is all its versions."""
    exact = [node_id for node_id, own in names.items() if own == name]
    return exact or [node_id for node_id in names if name in _spellings_in_dbt(node_id)]


def known_ids(name: str, names: Mapping[str, str], missing: str = "There is no model") -> list[str]:
    if found := ids_named(name, names):
        return found
    raise UserError(f"{missing} `{name}`.{did_you_mean(name, names.values())}")


def _spellings_in_dbt(node_id: str) -> tuple[str, ...]:
    """A versioned model's id is `model.<package>.<name>.v<version>`, and its name can hold no dot."""
    kind, *parts = node_id.split(".")
    return (parts[1], ".".join(parts[1:])) if kind == "model" and len(parts) > 2 else ()
