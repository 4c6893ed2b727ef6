"""The lineage page's data. It is a script, since a page that is opened from disk may not fetch a file."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import astuple
from typing import Any, NamedTuple

from layergate.gate.landed import FILES_SENTENCE
from layergate.lineage.columns import OTHER, Columns
from layergate.lineage.facts import ANY, Origin
from layergate.partitions.rules import ProjectRules
from layergate.project.data_tests import DataTest
from layergate.project.nodes import Node, Product
from layergate.project.pii import Withheld
from layergate.rules.evaluation.keys import is_implicit
from layergate.rules.rule import Rule, Suite
from layergate.rules.sentences import sentence
from layergate.site.freshness import Freshness, freshness
from layergate.site.overview import Site
from layergate.text import digest, without_secrets


class _Check(NamedTuple):
    """A rule or a dbt test. Two models have the same one if all of this is equal."""

    sentence: str
    severity: str
    fingerprint: str = ""
    """It stays off the page, since a digest of withheld values would let them be guessed."""


_OF_FILES = _Check(FILES_SENTENCE, "critical")


def graph_script(site: Site) -> str:
    things: list[Node | Product] = [*site.nodes, *site.products]
    index = {thing.id: position for position, thing in enumerate(things)}
    types = {node.id: _built_types(site, node) for node in site.nodes}
    columns = Columns(site.lineage, {node_id: types[node_id] for node_id in _built_as_written(site) if types[node_id]})
    tests = {test.id: test for test in site.project.tests}
    checks: dict[_Check, int] = {}
    rules = ProjectRules(site.lineage.suites, {}, lambda node: node.relation)

    def listed(origins: Iterable[Origin]) -> list[tuple[int, str]]:
        return sorted((index[node_id], column) for node_id, column in origins)

    def numbered(found: Iterable[_Check]) -> list[int]:
        return [checks.setdefault(check, len(checks)) for check in dict.fromkeys(found)]

    def of_age(found: Freshness) -> dict[str, Any]:
        at = found.updated
        hours = round((site.written_at - at).total_seconds() / 3600, 1) if at else None
        return {"freshness": found.tone, "hours": hours, "updated": at and site.project.config.local(at)}

    def of_node(node: Node) -> dict[str, Any]:
        model, own = site.lineage[node], columns.of(node)
        aside = [(owner, rule) for owner, rule in rules.setting_aside(site.project, node) if not is_implicit(rule)]
        owners = [node, *site.buffers(node)]
        declared = {column.name.lower(): column.type for column in node.columns}
        read = {parent.id for _, parent in model.tables} if model.query else set(node.parents)
        untracked = [name.strip('"').lower() for name in (*node.unique_key, "valid_to")]
        # A macro can read a source in a way that does not show in the SQL as a table.
        unseen = {(p.id, ANY) for p in site.project.parents(node) if p.kind == "source" and p.id not in read}
        return {
            "layer": node.layer,
            "level": site.project.level(node),
            "state": site.state(node),
            "kind": node.materialized,
            "table": ".".join(filter(None, astuple(node.relation))),
            "rules": numbered(
                [*[_OF_FILES] * bool(node.files), *(c for each in owners for c in _checks(site, each, own, tests))]
            ),
            "removing": numbered(_of_rule(site, owner, rule, own) for owner, rule in aside),
            "groupedBy": listed(columns.existing(model.shape.grouped_by)),
            "tracked": [name for name in own if name not in (*untracked, OTHER)] if node.is_zipper else [],
            "columns": [
                {"name": name, "type": types[node.id].get(name) or declared.get(name), "inputs": listed(links.inputs)}
                | ({"joinKeys": listed(links.join_keys)} if links.join_keys else {})
                | ({"isUntraced": True} if links.is_untraced else {})
                for name, links in own.items()
            ],
            "isComplete": columns.is_complete(node),
            "reads": sorted(index[node_id] for node_id in read if node_id in index),
            "rowsFrom": sorted(index[node_id] for node_id in model.shape.rows_from if node_id in index),
            "deciding": listed(columns.existing(model.shape.rows | unseen)),
            "joinedOn": listed(columns.existing(model.shape.joined_on)),
        }

    def of_product(product: Product) -> dict[str, Any]:
        own = {"layer": "products", "level": product.level, "state": site.product_state(product), "kind": "product"}
        lists = ("rules", "removing", "groupedBy", "tracked", "columns", "reads", "rowsFrom", "deciding", "joinedOn")
        return own | {key: list[Any]() for key in lists} | {"isComplete": True}

    nodes = [
        {"key": thing.name if site.by_name[thing.name] is thing else thing.id, "name": thing.name}
        | {"page": site.page(thing), "owner": thing.owner, "day": site.data_date(thing)}
        | {"parents": [index[parent.id] for parent in site.project.parents(thing)]}
        | of_age(freshness(site, thing))
        | (of_node(thing) if isinstance(thing, Node) else of_product(thing))
        for thing in things
    ]
    listed_rules = [{"sentence": without_secrets(check.sentence), "severity": check.severity} for check in checks]
    graph = {"layers": [*site.project.layers(), "products"], "nodes": nodes, "rules": listed_rules}
    return f"const GRAPH = {json.dumps(graph, separators=(',', ':'), default=str)};\n"


def _withheld(site: Site, node: Node) -> Withheld:
    result = site.record.results.get(node.id)
    return site.withheld(node) | Withheld.of(result.pii if result else ())


def _built_types(site: Site, node: Node) -> Mapping[str, str]:
    """By column. In a pivot of personal data, even the names are values."""
    schemas = () if _withheld(site, node).everything else site.record.schemas.get(node.id, ())
    return {name.lower(): kind for schema in schemas[-1:] for name, kind in schema.columns.items()}


def _built_as_written(site: Site) -> set[str]:
    """The nodes whose recorded columns still hold. Those of seeds and landed files are known without a build."""
    edited: set[str] = set()
    for node in site.project.in_order():
        last = site.record.schemas.get(node.id, ())[-1:]
        if any(schema.code != digest(node.code) for schema in last) or edited.intersection(node.parents):
            edited.add(node.id)
    return {node.id for node in site.nodes if node.kind != "seed" and not node.files} - edited


def _of_rule(site: Site, node: Node, rule: Rule, columns: Iterable[str]) -> _Check:
    withheld = _withheld(site, node)
    private = [name for name in [*withheld.names, *columns] if name in withheld]
    arguments = str(list(rule.kwargs.values())).lower()
    withhold = withheld.everything or any(n in arguments for n in private) or any(n in withheld for n in rule.columns)
    notes = {", quarantines": rule.quarantine, ", whole table": rule.table_scope, f", since {rule.since}": rule.since}
    severity = rule.severity + "".join(note for note, applies in notes.items() if applies)
    return _Check(sentence(rule, withhold=withhold), severity, rule.fingerprint)


def _checks(site: Site, node: Node, columns: Iterable[str], tests: Mapping[str, DataTest]) -> Iterator[_Check]:
    withheld = _withheld(site, node)
    yield from (_of_rule(site, node, rule, columns) for rule in site.lineage.suites.get(node.id, Suite()).rules)
    for check in site.checks.get(node.id, {}).values():
        if test := tests.get(check.test_id):
            holds_values = test.has_where or test.kind == "accepted_values"
            said = f"the test {test.name} must pass" if withheld and holds_values else test.sentence
            yield _Check(said, "warning" if test.is_warning else "critical")
