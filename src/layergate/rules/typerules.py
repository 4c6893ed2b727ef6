"""Type rules take the engine's type names, as they do when GX runs on SQL."""

from great_expectations.expectations import Expectation

from layergate.engine.warehouse import Warehouse
from layergate.rules.domain import Rows
from layergate.rules.verdict import Finding


def judge_type(warehouse: Warehouse, rows: Rows, expectation: Expectation) -> Finding:
    actual = rows.columns[expectation.column].type
    wanted = expectation.type_list if hasattr(expectation, "type_list") else [expectation.type_]

    def matches(spelling: str) -> bool:
        name = warehouse.type_name(spelling) or spelling.upper()
        return name == actual if "(" in spelling else _without_size(name) == _without_size(actual)

    return Finding(wanted is None or any(map(matches, wanted)), {"observed_value": actual})


def _without_size(name: str) -> str:
    """DECIMAL stands for any DECIMAL(p, s), but not for a list of them."""
    return name.partition("(")[0] if name.endswith(")") else name
