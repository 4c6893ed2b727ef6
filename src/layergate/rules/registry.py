"""GX's registry of expectations, with ours in it."""

from great_expectations.expectations import Expectation
from great_expectations.expectations.registry import get_expectation_impl, list_registered_expectation_implementations

import layergate.rules.ours  # noqa: F401 - registers them


def expectation_types() -> list[str]:
    return list_registered_expectation_implementations()


def expectation_class(name: str) -> type[Expectation]:
    return get_expectation_impl(name)
