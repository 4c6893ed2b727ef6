"""Review rules, and what they find. A rule takes one model and the project's lineage, and does no I/O."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from sqlglot import exp

from layergate.errors import Location
from layergate.lineage.models import Lineage, ParsedModel
from layergate.project.graph import OUR_DIALECT

Issue = tuple[Location, str]
Check = Callable[[ParsedModel, Lineage], Iterator[Issue]]


@dataclass(frozen=True)
class ReviewRule:
    id: str
    group: str
    check: Check

    @property
    def summary(self) -> str:
        return " ".join(str(self.check.__doc__).split())


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: str
    model: str
    path: str
    line: int
    message: str


RULES: dict[str, ReviewRule] = {}


def rule(rule_id: str, group: str) -> Callable[[Check], Check]:
    """Registers a review rule. Its docstring tells users the harm, and each of its messages gives the fix."""

    def register(check: Check) -> Check:
        RULES[rule_id] = ReviewRule(rule_id, group, check)
        return check

    return register


def start_of(model: ParsedModel) -> Location:
    return Location(model.node.path, 1)


def at(model: ParsedModel, expression: exp.Expr) -> Location:
    """Where the user wrote a part of the compiled query. What a macro wrote is put at the macro's call."""
    around: exp.Expr | None = expression
    while around and not (lines := [part.meta["line"] for part in around.walk() if "line" in part.meta]):
        around = around.parent
    return at_line(model, min(lines) if around else 1)


def at_line(model: ParsedModel, compiled_line: int) -> Location:
    written, compiled = ([line.strip() for line in text.splitlines()] for text in (model.node.code, model.sql))
    wanted, found = min(compiled_line, len(compiled)) - 1, 0
    for kind, first, end, written_first, written_end in SequenceMatcher(
        None, compiled, written, autojunk=False
    ).get_opcodes():
        if first <= wanted < end and kind == "equal":
            found = written_first + wanted - first
        elif first <= wanted < end:  # Jinja made this line, so take the likeliest of those that hold some
            templated = [i for i, line in enumerate(written) if "{{" in line or line == compiled[wanted]]
            near = [i for i in templated if written_first <= i < written_end] or templated or [written_first]
            found = max(
                near,
                key=lambda i: SequenceMatcher(None, written[i] if i < len(written) else "", compiled[wanted]).ratio(),
            )
    return Location(model.node.path, found + model.node.first_line)


def mention(model: ParsedModel, text: str) -> Location:
    """The first line of the model's file that holds `text`."""
    lines = model.node.code.splitlines()
    return Location(
        model.node.path, next((i for i, line in enumerate(lines) if text in line), 0) + model.node.first_line
    )


def as_code(expression: exp.Expr) -> str:
    sql = expression.sql(OUR_DIALECT, comments=False, normalize_functions="lower")
    return f"`{sql if len(sql) <= 70 else sql[:69] + '…'}`"
