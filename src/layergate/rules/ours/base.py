"""The base of layergate's own expectations. Each gives its own SQL, and decides from the results as GX's do."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

from great_expectations.compatibility import pydantic
from great_expectations.expectations.expectation import BatchExpectation
from great_expectations.expectations.row_conditions import RowConditionType

from layergate.rules.metrics.domain import Domain, Measure, counted
from layergate.rules.metrics.row_tests import RowTest

Share = Annotated[float, pydantic.Field(ge=0, le=1)]
Metrics = Mapping[str, Any]


@dataclass(frozen=True)
class Needs:
    measures: dict[str, Measure] = field(default_factory=dict)
    """The measures, by the name under which the expectation reads each."""
    test: RowTest | None = None
    evidence: str | None = None
    """A query of what to show when the rule fails, for a rule that does not judge rows."""


class LayergateExpectation(BatchExpectation):
    row_condition: RowConditionType = None
    condition_parser: str | None = None

    @abstractmethod
    def needs(self, domain: Domain) -> Needs: ...

    @abstractmethod
    def decide(self, metrics: Metrics) -> tuple[bool, dict[str, Any]]:
        """Whether it passes, and GX's `result`. A `note` in that is shown as what was found."""

    @abstractmethod
    def says(self, words: Mapping[str, str]) -> str:
        """The rule as a sentence, from its arguments as text."""

    def _validate(self, metrics: Metrics, runtime_configuration: Any = None, execution_engine: Any = None) -> Any:
        if execution_engine is not None:
            raise NotImplementedError(f"{self.expectation_type} runs only in layergate. Use layergate.validate.")
        success, result = self.decide(metrics)
        return {"success": success, "result": result}


class RowRule(LayergateExpectation):
    """Says of each row that it passes or fails, so it takes `mostly` and can quarantine."""

    map_metric: ClassVar[str] = "rows"
    mostly: Share = 1

    @abstractmethod
    def test(self, domain: Domain) -> RowTest: ...

    def needs(self, domain: Domain) -> Needs:
        test = self.test(domain)
        measures = {
            "table.row_count": counted(domain.within),
            "rows.filtered_row_count": counted(test.considered),
            "rows.unexpected_count": test.count(),
        }
        return Needs(measures, test)

    def decide(self, metrics: Metrics) -> tuple[bool, dict[str, Any]]:
        rows, considered = metrics["table.row_count"], metrics["rows.filtered_row_count"]
        unexpected = metrics["rows.unexpected_count"]
        return not considered or (considered - unexpected) / considered >= self.mostly, {
            "element_count": rows,
            "missing_count": rows - considered,
            "unexpected_count": unexpected,
            "unexpected_percent": unexpected / considered * 100 if considered else None,
            "partial_unexpected_list": metrics.get("rows.unexpected_values", []),
        }


def listed(*names: str) -> Any:
    """A validator that takes one name where a list of names is due."""
    return pydantic.validator(*names, pre=True, allow_reuse=True)(
        lambda value: [value] if isinstance(value, str) else value
    )
