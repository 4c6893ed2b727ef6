"""Answers the site's editor."""

from typing import Any

from layergate.commands.rule import ModelRules, rules_of
from layergate.errors import UserError
from layergate.project.place import Place
from layergate.rules.rule import Rule
from layergate.rules.sentences import sentence
from layergate.scaffold.suite_edits import Edit
from layergate.site.editor import Request
from layergate.site.offers import FIELDS
from layergate.text import without_secrets


def answer(place: Place, request: Request) -> dict[str, Any]:
    with rules_of(place, request.model) as rules:
        if request.action == "list":
            return {"path": rules.file.path, "rules": _listed(rules)}
        edit = _edit(rules, request)
        if request.action == "try":
            trial = rules.tried(edit.rule)
            days = [{"day": day, **vars(verdict)} for day, verdict in trial.days.items()]
            result = trial.result
            return {"sentence": result.sentence, "summary": trial.summary, "days": days, "sample": result.sample}
        rules.save(edit, is_removal=request.action == "remove")
        return {"diff": without_secrets(edit.diff), "path": edit.path}


def _edit(rules: ModelRules, request: Request) -> Edit:
    if request.rule is None:
        return rules.adding(str(request.type), {"column": request.column or "", **request.settings})
    rule = next((rule for rule in rules.file.rules if rule.id == request.rule), None)
    if not rule:
        raise UserError(f"That rule is no longer in {rules.file.path}. Reload the page.")
    return rules.file.removing(rule) if request.action == "remove" else rules.file.changing(rule, request.settings)


def _listed(rules: ModelRules) -> list[dict[str, Any]]:
    """A list of values is left out where the model has personal data, and stays as it is when the rule is changed."""
    with rules.parsed.compiling():
        withheld = rules.parsed.privacy.withheld(rules.node)

    def entry(rule: Rule) -> dict[str, Any]:
        is_private = bool(withheld) and (not rule.columns or any(name in withheld for name in rule.columns))
        is_private |= any(name in str(rule.kwargs).lower() for name in withheld.names)
        settings, known = rules.file.settings(rule), type(rule.expectation).__fields__
        names = [name for name in FIELDS if name in known and not (is_private and name in ("value_set", "value"))]
        return {
            "id": rule.id,
            "sentence": without_secrets(sentence(rule, withhold=is_private)),
            "fields": {name: settings.get(name, "") for name in names},
            "severity": rule.severity,
            "quarantine": rule.quarantine,
        }

    return list(map(entry, rules.file.rules))
