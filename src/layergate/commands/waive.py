"""`layergate waive`."""

from datetime import date

from layergate.dbt.invoke import parse_project
from layergate.errors import UserError, did_you_mean
from layergate.gate.datatests import test_ids
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Waiver
from layergate.project.config import load_config
from layergate.project.place import Place
from layergate.rules.suites import load_suites
from layergate.text import user_name, without_secrets


def waive_rule(place: Place, model: str, rule: str, day: date, reason: str) -> Waiver:
    """`rule` is an id, a dbt test's name, or a type that only one of the model's rules has."""
    if not reason.strip():
        raise UserError("Say why with --reason. It stays on record.")
    config = load_config(place.root)
    project = parse_project(place, config).project
    node = project.named(model)
    suite = load_suites(project).get(node.id)
    rules = suite.rules if suite else ()
    names = {each.id: each.type for each in rules}
    names |= {name: test.name for test, name in test_ids(project.gating.tests.get(node.id, ()), rules).items()}
    matching = (
        [rule] if rule in names else [key for key, name in names.items() if rule in (name, key.partition(":")[0])]
    )
    if len(matching) != 1:
        hint = f" Choose from: {', '.join(matching)}." if matching else did_you_mean(rule, names)
        raise UserError(f"{model} has {'several rules' if matching else 'no rule'} `{rule}` to waive.{hint}")
    waiver = Waiver(node.id, matching[0], day, without_secrets(reason.strip()), user_name())
    with Ledger(place.root, config, place.target_name()) as ledger:
        ledger.history.waive(waiver)
    return waiver
