"""`layergate waive`."""

from collections.abc import Iterator, Mapping
from datetime import date

from layergate.dbt.invoke import parse_project
from layergate.errors import UserError, did_you_mean
from layergate.gate.data_tests import test_ids
from layergate.health import wording
from layergate.health.incidents import Incidents
from layergate.health.revocations import revoked_problems
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Waiver
from layergate.partitions.handover import MASS_DELETE
from layergate.project.config import Config, UnsetVariable, load_config
from layergate.project.graph import Project
from layergate.project.names import known_ids
from layergate.project.nodes import Node
from layergate.project.place import Place
from layergate.rules.suites.loading import load_suites
from layergate.text import user_name, without_secrets


def waive_rule(place: Place, model: str, rule: str, day: date, reason: str) -> Waiver:
    """`rule` is an id, a dbt test's name, or a type that only one of the model's rules has."""
    if not reason.strip():
        raise UserError("Say why with --reason. It stays on record.")
    config = load_config(place.root)
    project = parse_project(place, config).project
    node = project.named(model)
    names = _checks(project, node)
    matching = _matching(rule, names)
    if len(matching) != 1:
        hint = f" Choose from: {', '.join(matching)}." if matching else did_you_mean(rule, names)
        raise UserError(f"{model} has {'several rules' if matching else 'no rule'} `{rule}` to waive.{hint}")
    waiver = Waiver(node.id, matching[0], day, without_secrets(reason.strip()), user_name())
    with Ledger.of(place, config) as ledger:
        ledger.history.waive(waiver)
    return waiver


def revoke_waiver(place: Place, model: str, rule: str, day: date) -> Iterator[str]:
    """Yields what to tell the user. The rule may have left its suite since."""
    project = parse_project(place, load_config(place.root)).project
    node = project.named(model)
    with Ledger.of(place, project.config) as ledger:
        given = {w.rule_id: w for w in ledger.history.waivers() if (w.node_id, w.day) == (node.id, day)}
        names = _checks(project, node)
        matching = _matching(rule, {rule_id: names.get(rule_id, rule_id) for rule_id in given})
        if len(matching) != 1:
            hint = f"Choose from: {', '.join(matching)}." if matching else f"See `layergate waive --list {model}`."
            raise UserError(
                f"{model} has {'several waivers' if matching else 'no waiver'} of `{rule}` for {day}. {hint}"
            )
        waiver = given[matching[0]]
        needs_audit = ledger.locks.is_building() or ledger.history.has_let_rows_in(waiver)  # a running build may use it
        ledger.history.revoke(waiver, user_name(), needs_audit=needs_audit)
        yield f"Revoked the waiver of {waiver.rule_id} on {model} for {day}."
        if needs_audit:
            yield wording.revoked(model, waiver)
            for product in (product for product in project.products_of(node) if product.release_to):
                yield f"If {product.name} has released those rows, see `layergate rollback {product.name}`."
            yield from _open_incident(place, project, ledger)


def list_waivers(place: Place, model: str | None) -> tuple[Config, list[tuple[str, Waiver]]]:
    """Each with its model's name, oldest first. It reads only the ledger."""
    config = load_config(place.root)
    with Ledger.of(place, config) as ledger:
        names = {entry.node_id: entry.name for entry in ledger.entries()}
        waivers = ledger.history.waivers(with_revoked=True)
    names = {waiver.node_id: waiver.node_id.split(".", 2)[2] for waiver in waivers} | names
    wanted = known_ids(model, names, "The ledger knows no model") if model and names else names
    return config, [(names[waiver.node_id], waiver) for waiver in waivers if waiver.node_id in wanted]


def _checks(project: Project, node: Node) -> dict[str, str]:
    """By id, each rule's type and each dbt test's name."""
    suite = load_suites(project).get(node.id)
    rules = suite.rules if suite else ()
    tests = test_ids(project.gating.tests.get(node.id, ()), rules)
    own = {MASS_DELETE: MASS_DELETE} if node.loads == "keys" else {}
    return own | {each.id: each.type for each in rules} | {name: test.name for test, name in tests.items()}


def _matching(rule: str, names: Mapping[str, str]) -> list[str]:
    return [rule] if rule in names else [key for key, name in names.items() if rule in (name, key.partition(":")[0])]


def _open_incident(place: Place, project: Project, ledger: Ledger) -> list[str]:
    try:
        config = load_config(place.root, "alerts")
    except UnsetVariable:  # an incident that is opened without its alert would never send one
        return ["The variables of `alerts` are not set here, so the next build or monitor opens the incident."]
    with ledger.locks.incidents():
        incidents = Incidents(ledger, config)
        incidents.reconcile(revoked_problems(project, ledger.history.revocations()), lambda _: False)
        return incidents.outbox.deliver()
