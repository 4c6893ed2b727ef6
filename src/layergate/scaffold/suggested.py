"""A suggested suite, as a commented file."""

from collections.abc import Sequence

from layergate.rules.profiling.suggesting import Suggestion
from layergate.scaffold.spelling import SUITE_HEADING, as_yaml
from layergate.text import count

_HISTORY = """\
  # To compare each day with earlier ones, add:
  # - type: expect_metric_to_be_typical
  #   kwargs: {metric: row_count}
  #   severity: warning
"""


def suite_text(suggestions: Sequence[Suggestion], rows: int, *, is_partitioned: bool) -> str:
    lines = [
        f"# Suggested from {count(rows, 'row')}, all of which pass. Remove `severity` from a rule that should block.",
        "expectations:",
    ]
    for suggestion in suggestions:
        lines += [f"  # {suggestion.why}", f"  - type: {suggestion.type}"]
        arguments = ", ".join(f"{name}: {as_yaml(value)}" for name, value in suggestion.kwargs.items())
        lines += [f"    kwargs: {{{arguments}}}"] if arguments else []
        lines += [f"    severity: {suggestion.severity}"] if suggestion.severity != "critical" else []
    return SUITE_HEADING + "\n".join(lines) + "\n" + (_HISTORY if is_partitioned else "")
