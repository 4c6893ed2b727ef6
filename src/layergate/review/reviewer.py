"""Runs the review rules over a project, and leaves out what is silenced or in the baseline."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from layergate.errors import Location, UserError, did_you_mean
from layergate.gate.account import Account, declared_checks
from layergate.lineage.models import Lineage
from layergate.project.config import CONFIG_FILE
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.review.findings import RULES, Finding
from layergate.review.rules.governance import count_gated

_SILENCER = re.compile(r"(?:--|#|/\*)\s*layergate:\s*ignore\s+([\w-]+(?:\s*,\s*[\w-]+)*)(.*)")


@dataclass(frozen=True)
class Review:
    findings: Sequence[Finding]
    gated: tuple[int, int]
    """How many A1 and A2 models are gated, and how many there are."""
    summarised: tuple[int, int]
    """How many APP models are served from DWS, and how many there are."""
    account: Account


def review(lineage: Lineage) -> Review:
    project, settings = lineage.project, lineage.project.config.review
    for name in (name for name in settings.rules if name not in RULES):
        raise UserError(f"There is no review rule `{name}`.{did_you_mean(name, RULES)}", Location(CONFIG_FILE))
    lines_of = cache(lambda path: (project.root / path).read_text(encoding="utf-8", errors="replace").splitlines())
    findings = []
    for node in project.nodes.values():
        if node.kind not in ("model", "snapshot") or node.package != project.name:
            continue
        for name, rule in RULES.items():
            severity = settings.severity_of(name, project.level(node))
            for where, message in rule.check(lineage[node], lineage) if severity != "off" else ():
                reasons = list(_reasons(name, where, node, lines_of(where.path), lines_of(node.path)))
                if not any(reasons):
                    message += " To silence it, give a reason after the rule's name." if reasons else ""
                    findings.append(Finding(name, severity, node.name, where.path, where.line or 1, message))
    findings = sorted(set(findings), key=lambda finding: (finding.path, finding.line, finding.rule, finding.message))
    account = Account(declared_checks(project, lineage.suites))
    has_our_layers = settings.rules.get("naming") != "off"
    summarised = _served_from_summaries(project) if has_our_layers else (0, 0)
    return Review(findings, count_gated(lineage), summarised, account)


def _reasons(rule: str, where: Location, node: Node, lines: list[str], model_lines: list[str]) -> Iterator[str]:
    """Yields the reason of each `layergate: ignore` comment for this rule.

    Such a comment can be on the finding's line, just above it, or at the top of the model's file.
    """
    position = (where.line or 1) - 1
    near = [*lines[position : position + 1], *_comments(lines[:position][::-1]), *_comments(model_lines)]
    for found in filter(None, map(_SILENCER.search, near)):
        if rule in re.split(r"\s*,\s*", found[1]):
            yield found[2].strip(" :-#}*/")


def _comments(lines: list[str]) -> Iterator[str]:
    for line in lines:
        if not line.lstrip().startswith(("--", "#", "{#", "/*")):
            return
        yield line


def _served_from_summaries(project: Project) -> tuple[int, int]:
    """The last layer is APP and the lasting one before it DWS, whatever they are called. Dimensions do not count."""
    layers = project.config.layers
    *_, summaries, products = ["", "", *(name for name, layer in layers.items() if not layer.temporary)]

    def facts(node: Node) -> set[str]:
        read: set[str] = set()
        for parent in project.inputs(node):
            layer = layers.get(parent.layer)
            if layer and (layer.temporary or parent.layer == products):
                read |= facts(parent)
            elif parent.kind != "seed" and not (layer and "seed" in layer.reads):
                read.add(parent.layer)
        return read

    models = [node for node in project.nodes.values() if node.layer == products and node.holds_rows]
    return sum(facts(node) == {summaries} for node in models), len(models)


def not_in_baseline(findings: Sequence[Finding], file: Path) -> list[Finding]:
    """A finding is known by its rule, model and message, so it stays known when its line moves."""
    try:
        entries = json.loads(file.read_text(encoding="utf-8-sig")) if file.exists() else []
        known = Counter((entry["rule"], entry["model"], entry["message"]) for entry in entries)
    except (ValueError, TypeError, KeyError):
        raise UserError(
            "This is no review baseline. Write it again with --write-baseline.", Location(file.name)
        ) from None
    new = []
    for finding in findings:
        identity = (finding.rule, finding.model, finding.message)
        known[identity] -= 1
        new += [finding] if known[identity] < 0 else []
    return new


def write_baseline(findings: Sequence[Finding], file: Path) -> None:
    entries = sorted((finding.model, finding.rule, finding.message) for finding in findings)
    lines = (json.dumps({"model": model, "rule": rule, "message": message}) for model, rule, message in entries)
    try:
        file.write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8")
    except OSError as error:
        raise UserError(f"Cannot write {file}: {error.strerror}.") from None
