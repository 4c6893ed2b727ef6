"""Adds, changes and removes a rule in a model's own suite file."""

import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from difflib import unified_diff
from typing import Any

import yaml
from upath import UPath

from layergate import storage
from layergate.errors import Location, UserError
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.project.yaml_file import Key, parse_document, read_document
from layergate.rules.rule import Rule
from layergate.rules.suites.assembly import assemble
from layergate.rules.suites.loading import SUITES_DIR, suite_file
from layergate.rules.suites.suite_file import TEXT_ARGUMENTS, RuleMeta, read_suite
from layergate.scaffold.spelling import SUITE_HEADING, as_yaml
from layergate.scaffold.splicing import Splicer

Settings = Mapping[str, str]
"""A rule's arguments, severity and `meta`, each as it is typed. An empty one is left out, or removed."""
_RULES = ("expectations",)
_LISTS = re.compile(r"\w+_(set|list)")


@dataclass(frozen=True)
class Edit:
    path: str
    before: str
    after: str
    rule: Rule

    @property
    def diff(self) -> str:
        sides = (self.before.splitlines(), self.after.splitlines())
        return "\n".join(unified_diff(*sides, f"a/{self.path}", f"b/{self.path}", lineterm=""))


class SuiteFile:
    def __init__(self, project: Project, node: Node) -> None:
        if node.is_exempt or not node.holds_rows:
            why = "has `meta: {gate: false}`" if node.is_exempt else f"is {node.materialized}"
            raise UserError(f"{node.name} {why}, so it cannot have rules.")
        self._project, self._node = project, node
        self.path = suite_file(project, node) or f"{SUITES_DIR}/{node.layer}/{node.name}.yml"
        self._file = (project.root / self.path).resolve()
        if not self._file.is_relative_to((project.root / SUITES_DIR).resolve()):
            raise UserError(f"This file lies outside {SUITES_DIR}/, so it is left to you to edit.", Location(self.path))
        exists = self._file.exists()
        self.rules = read_suite(read_document(project.root / self.path, project.root)).rules if exists else ()
        self._text = self._file.read_bytes().decode() if exists else ""
        self._data = parse_document(self._text.removeprefix("\ufeff"), self.path).data or {}

    def adding(self, kind: str, settings: Settings) -> Edit:
        entry: dict[str, Any] = {"type": kind, "kwargs": {}}
        for (*parents, key), value in ((_place(name), _value(name, text)) for name, text in settings.items() if text):
            (entry.setdefault(parents[0], {}) if parents else entry)[key] = value
        entry = {key: value for key, value in entry.items() if value and (key, value) != ("severity", "critical")}
        entries = self._data.get("expectations") or []

        def splice(splicer: Splicer) -> None:
            if not self._data and self.path.endswith(".json"):
                splicer.text = '{"expectations": []}\n'
            elif "expectations" not in self._data:
                splicer.text = (splicer.text.rstrip("\n") + "\n" if splicer.text else SUITE_HEADING) + "expectations:\n"
            splicer.append(_RULES, entry)

        text, rules = self._edited(splice, [*entries, entry])
        if len(rules) == len(self.rules) or rules[-1].fingerprint in (rule.fingerprint for rule in self.rules):
            return Edit(self.path, self._text, self._text, self._read_alone(entry))
        renames = [rule.id for rule in rules[:-1]] != [rule.id for rule in self.rules]
        if renames and not settings.get("id"):  # waivers and history go by the other rule's id
            return self.adding(kind, {**settings, "id": f"{rules[-1].shared_id}:{rules[-1].fingerprint[:6]}"})
        return Edit(self.path, self._text, text, rules[-1])

    def changing(self, rule: Rule, settings: Settings) -> Edit:
        index, entries = self._index(rule), deepcopy(self._data["expectations"])

        def splice(splicer: Splicer) -> None:
            for name, text in settings.items():
                (*parents, key), entry = _place(name), entries[index]
                value = None if not text or (name, text) == ("severity", "critical") else _value(name, text)
                holder = entry.get(parents[0]) if parents else entry
                path: tuple[Key, ...] = (*_RULES, index, *parents)
                if text == self.settings(rule).get(name, ""):
                    continue
                if not holder:
                    entry[parents[0]] = {key: value}
                    splicer.put(path[:-1], parents[0], {key: value})
                elif value is not None:
                    holder[key], was = value, holder.get(key)
                    splicer.put(path, key, value, was)
                elif len(holder) == 1:
                    splicer.delete(path[:-1], parents[0])
                    del entry[parents[0]]
                elif key in holder:
                    splicer.delete(path, key)
                    del holder[key]

        text, rules = self._edited(splice, entries)
        return Edit(self.path, self._text, text, rules[min(self.rules.index(rule), len(rules) - 1)])

    def removing(self, rule: Rule) -> Edit:
        index, entries = self._index(rule), self._data["expectations"]
        text, _ = self._edited(lambda splicer: splicer.delete(_RULES, index), entries[:index] + entries[index + 1 :])
        return Edit(self.path, self._text, text, rule)

    def settings(self, rule: Rule) -> dict[str, str]:
        """As they could be typed."""
        found = {name: _typed(value) for name, value in rule.written.items() if value is not None}
        return found | {"severity": rule.severity} | ({"quarantine": "true"} if rule.quarantine else {})

    def save(self, edit: Edit) -> None:
        if edit.after == edit.before:
            raise UserError(f"{self._node.name} has this rule already.", Location(self.path))
        try:
            with storage.replacing(UPath(self._file)) as draft:
                draft.write_bytes(edit.after.encode())
        except OSError as error:
            raise UserError(f"Cannot write the file: {error.strerror}.", Location(self.path)) from None

    def _read_alone(self, entry: dict[str, Any]) -> Rule:
        return read_suite(parse_document(as_yaml(self._data | {"expectations": [entry]}), "suite.yml")).rules[0]

    def _index(self, rule: Rule) -> int:
        if len(self.rules) != len(self._data["expectations"]):
            raise UserError("A rule is given twice here. Remove one of the two first.", Location(self.path))
        return self.rules.index(rule)

    def _edited(self, splice: Callable[[Splicer], None], entries: list[Any]) -> tuple[str, Sequence[Rule]]:
        """The new text must be a sound suite, and read as these `entries`, which an alias can prevent."""
        mark = "\ufeff" * self._text.startswith("\ufeff")
        splicer = Splicer(self._text.removeprefix(mark), is_json=self.path.lower().endswith(".json"))
        try:
            splice(splicer)
            document = parse_document(splicer.text, self.path)
        except (UserError, yaml.YAMLError, StopIteration, ValueError):
            document = None
        if not document or (document.data.get("expectations") or []) != entries:
            raise UserError(
                "This change would alter other rules too, as through an alias. Make it by hand.", Location(self.path)
            )
        try:
            assemble(self._project, self._node, [suite := read_suite(document)])
        except UserError as error:  # its line is in a text that nobody will see
            raise UserError(re.sub(rf"^{re.escape(self.path)}(:\d+)?: ", "", str(error), flags=re.M)) from None
        return mark + splicer.text, suite.rules


def _place(name: str) -> tuple[str, ...]:
    return (
        (name,)
        if name in ("severity", "description")
        else ("meta" if name in RuleMeta.model_fields else "kwargs", name)
    )


def _value(name: str, text: str) -> Any:
    """A list can do without its brackets. A number that begins with a zero is a code, and stays text."""
    if not _LISTS.fullmatch(name) and (
        TEXT_ARGUMENTS.fullmatch(name) or name in ("row_condition", "description", "id")
    ):
        return text
    is_list = _LISTS.fullmatch(name) and not text.lstrip().startswith("[")
    document = parse_document(f"[{text}]" if is_list else text, name)

    def as_meant(value: Any, written: Any) -> Any:
        if isinstance(value, list):
            return list(map(as_meant, value, written))
        return written if isinstance(value, int | float) and re.match(r"0\d", written) else value

    return as_meant(document.data, document.written)


def _typed(value: Any) -> str:
    if isinstance(value, list):
        return yaml.dump(value, Dumper=_Bare, default_flow_style=True, allow_unicode=True, width=10**9).strip()[1:-1]
    return str(value)


class _Bare(yaml.SafeDumper):
    """It quotes a text only where YAML's syntax needs that."""

    yaml_implicit_resolvers = {}
