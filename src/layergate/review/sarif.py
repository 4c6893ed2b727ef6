"""Findings as SARIF 2.1.0, which code hosts show beside the lines."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from layergate import __version__
from layergate.review.findings import RULES, Finding

_LEVELS = {"error": "error", "warning": "warning", "info": "note"}


def as_sarif(findings: Sequence[Finding], folder: str) -> dict[str, Any]:
    """`folder` is the project's place in its repository."""
    rules = [
        {"id": rule.id, "shortDescription": {"text": rule.summary}, "properties": {"tags": [rule.group]}}
        for rule in RULES.values()
    ]
    results = [
        {
            "ruleId": finding.rule,
            "ruleIndex": list(RULES).index(finding.rule),
            "level": _LEVELS[finding.severity],
            "message": {"text": f"{finding.model}: {finding.message}"},
            "locations": [
                {
                    "physicalLocation": {
                        "artifactLocation": {"uri": quote(str(PurePosixPath(folder, finding.path)))},
                        "region": {"startLine": finding.line},
                    }
                }
            ],
        }
        for finding in findings
    ]
    driver = {"name": "layergate", "version": __version__, "rules": rules}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    }
