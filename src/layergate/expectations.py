"""layergate's own expectations, for suites that are built in Python and run with `layergate.validate`."""

from layergate.rules.ours.across_models import ExpectColumnValuesToExistIn, ExpectTotalsToMatch
from layergate.rules.ours.health import ExpectDataToBeFresh
from layergate.rules.ours.history import (
    ExpectMetricChangeToBeWithin,
    ExpectMetricToBeTypical,
    ExpectSchemaToBeUnchanged,
)
from layergate.rules.ours.time_gaps import ExpectNoTimeGaps
from layergate.rules.ours.values import (
    ExpectColumnValuesToBeCleanText,
    ExpectColumnValuesToBeWithinFences,
    ExpectColumnValuesToNotBeRare,
    ExpectRowsToSatisfy,
)

__all__ = [
    "ExpectColumnValuesToBeCleanText",
    "ExpectColumnValuesToBeWithinFences",
    "ExpectColumnValuesToExistIn",
    "ExpectColumnValuesToNotBeRare",
    "ExpectDataToBeFresh",
    "ExpectMetricChangeToBeWithin",
    "ExpectMetricToBeTypical",
    "ExpectNoTimeGaps",
    "ExpectRowsToSatisfy",
    "ExpectSchemaToBeUnchanged",
    "ExpectTotalsToMatch",
]
