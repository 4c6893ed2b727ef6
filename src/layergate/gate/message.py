"""What a user reads when a model passes, warns or is blocked."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len, set_cell_size

from layergate.ledger.records import ModelResult, RuleResult
from layergate.project.graph import Project
from layergate.project.nodes import NO_LEVEL, Node, Product
from layergate.text import count, shown, some

WIDTH = 120
RULES_SAMPLED = 3

Section = tuple[str, Sequence[str]]


@dataclass(frozen=True)
class Consequences:
    """What a block leaves behind, in lines ready to print."""

    kept: Sequence[str]
    skipped: Sequence[Node]
    next: Sequence[str]
    heading: str = "BLOCKED"


def passed(result: ModelResult) -> str:
    """Returns the summary that follows dbt's own OK, such as "3 rules passed, 1 warning"."""
    judged = [rule for rule in result.rules if not rule.skipped]
    return ", ".join([f"{count(sum(rule.passed for rule in judged), 'rule')} passed", *exceptions(result, judged)])


def exceptions(result: ModelResult, rules: Sequence[RuleResult]) -> list[str]:
    """Lists what did not block but is worth knowing, such as warnings, waivers and quarantined rows."""
    warnings, waived = sum(rule.warns for rule in rules), sum(bool(rule.waiver) for rule in rules)
    noted = sum(not (rule.success or rule.blocks or rule.warns or rule.waiver) for rule in rules)
    unproven = sum(rule.detail.startswith("no baseline") for rule in rules)
    parts = {
        count(warnings, "warning"): warnings,
        f"{noted} noted": noted,
        f"{waived} waived": waived,
        f"{unproven} with no baseline": unproven,
        f"{count(result.quarantined, 'row')} quarantined": result.quarantined,
    }
    return [text for text, number in parts.items() if number]


def warned(project: Project, node: Node, result: ModelResult) -> str:
    rules = [rule for rule in result.rules if rule.warns]
    heading = f"WARNING  {_subject(project, node, result, rules)}: published, with {count(len(rules), 'warning')}"
    return _layout(heading, _rule_sections(rules, samples=False))


def noted(node: Node, notes: Sequence[str]) -> str:
    return "\n".join(f"NOTE  {node.name}: {shown(note, 500)}" for note in notes)


def days_written(result: ModelResult) -> str:
    if result.first_day is None:
        return "nothing new" if result.is_idle else count(result.rows or 0, "row")
    span = f"{result.first_day}" + (f" to {result.last_day}" if result.last_day != result.first_day else "")
    return f"{count(result.rows or 0, 'row')} for {span}"


def stale(node: Node, causes: Sequence[str]) -> str:
    return f"STALE  {node.name} is built on old data: the last build of {some(causes)} did not publish."


def blocked(project: Project, node: Node, result: ModelResult, consequences: Consequences) -> str:
    rules = [rule for rule in result.rules if rule.blocks]
    failed = f"{len(rules)} of {count(len(result.rules), 'rule')} failed"
    sections = _rule_sections(rules, samples=True)
    sections += _rule_sections([rule for rule in result.rules if rule.warns], samples=False)
    sections += [
        ("Kept", consequences.kept),
        ("Affects", _affected(project, node, consequences)),
        ("Next", consequences.next),
    ]
    return _layout(f"{consequences.heading}  {_subject(project, node, result, rules)}: {failed}", sections)


def failing(name: str, rules: Sequence[RuleResult]) -> str:
    """Describes the rules that a published table fails."""
    failed = [rule for rule in rules if rule.blocks or rule.warns]
    return _layout(f"{name}: {len(failed)} of {count(len(rules), 'rule')} failed", _rule_sections(failed, samples=True))


def trial(name: str, result: ModelResult) -> str:
    """Describes what the gate would decide about a working copy of a model."""
    failing = [rule for rule in result.rules if rule.blocks]
    sections = _rule_sections(failing, samples=True) + _rule_sections(
        [r for r in result.rules if r.warns], samples=False
    )
    verdict = "would be BLOCKED" if failing else f"would publish: {passed(result)}" if result.rules else "has no rules"
    return _layout(f"{name} {verdict}", sections)


def _subject(project: Project, node: Node, result: ModelResult, rules: Sequence[RuleResult]) -> str:
    level = project.level(node)
    days = sorted({day for rule in rules for day in rule.failed_days})
    if not days and result.first_day and result.first_day == result.last_day:
        days = [str(result.first_day)]
    return node.name + (f" ({level})" if level != NO_LEVEL else "") + (f", {some(days, 3)}" if days else "")


def _rule_sections(rules: Sequence[RuleResult], *, samples: bool) -> list[Section]:
    sections: list[Section] = []
    for position, rule in enumerate(rules):
        label = "Error" if rule.errored else "Warning" if rule.warns else "Failed"
        found = f"cannot be evaluated. {rule.detail}" if rule.errored else rule.detail
        sections.append((label, [*f"{rule.sentence}: {found}".splitlines(), rule.location]))
        if samples and rule.sample and position < RULES_SAMPLED:
            sections.append(("Sample", sample_lines(rule)))
    return sections


def sample_lines(rule: RuleResult) -> list[str]:
    """Lays the sample out as a table, which is split into several if it is wider than a terminal."""
    bands: list[list[str]] = [[""] * len(rule.sample)]
    for column in zip(*rule.sample, strict=True):
        width = max(map(cell_len, column))
        if bands[-1][0] and cell_len(bands[-1][0]) + width > WIDTH - 12:
            bands.append([""] * len(rule.sample))
        bands[-1] = [f"{line}{set_cell_size(cell, width)}  " for line, cell in zip(bands[-1], column, strict=True)]
    lines = [line.rstrip() for band in bands for line in ["", *band]][1:]
    rows = len(rule.sample) - 1
    total = rule.unexpected_count or 0
    return [*lines, f"({rows} of {count(total, 'row')})"] if total > rows else lines


def _affected(project: Project, node: Node, consequences: Consequences) -> list[str]:
    lines = []
    if consequences.skipped:
        lines.append(
            f"{count(len(consequences.skipped), 'skipped model')}: {some([n.name for n in consequences.skipped])}"
        )
    products = project.products_of(node)
    lines += [_product(project, product) for product in products[:5]]
    lines += [f"and {count(len(products) - 5, 'more product')}"] if len(products) > 5 else []
    if owners := list(dict.fromkeys(n.owner for n in [node, *consequences.skipped] if n.owner)):
        lines.append(f"model owner{'s' if len(owners) > 1 else ''}: {some(owners)}")
    return lines or ["No other model or product."]


def _product(project: Project, product: Product) -> str:
    facts = [product.level] if product.level != NO_LEVEL else []
    facts += [f"due {product.deadline} {project.config.timezone}"] if product.deadline else []
    return (
        product.name
        + (f" ({', '.join(facts)})" if facts else "")
        + (f", owner {product.owner}" if product.owner else "")
    )


def _layout(heading: str, sections: Sequence[Section]) -> str:
    lines = (
        f"  {label if i == 0 else '':<10}{line}".rstrip() for label, body in sections for i, line in enumerate(body)
    )
    return "\n".join([heading, *lines])
