"""GX's registry of expectations, with ours in it."""

import warnings
from typing import Any

from great_expectations.expectations import Expectation
from great_expectations.expectations.registry import get_expectation_impl, list_registered_expectation_implementations

import layergate.rules.ours  # noqa: F401 - registers them


def expectation_types() -> list[str]:
    return list_registered_expectation_implementations()


def expectation_class(name: str) -> type[Expectation]:
    return get_expectation_impl(name)


def instantiate(kind: type[Expectation], **kwargs: Any) -> Expectation:
    with warnings.catch_warnings(action="ignore"):  # GX warns of each row condition given as text
        return kind(**kwargs)
