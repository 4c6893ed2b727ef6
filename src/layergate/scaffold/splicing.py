"""Changes one value of a YAML or JSON text, and leaves every other character as it is."""

import json
from typing import Any

import yaml

from layergate.project.yaml_file import Key
from layergate.scaffold.spelling import as_yaml


class Splicer:
    def __init__(self, text: str, *, is_json: bool) -> None:
        self.text, self._is_json = text, is_json
        self._newline = "\r\n" if "\r\n" in text else "\n"

    def put(self, path: tuple[Key, ...], key: str, value: Any, was: Any = None) -> None:
        """Sets a key of the mapping at `path`. Of a list that `was` there, the members that remain are not touched."""
        mapping = self._node(path)
        kept = [each for each in was if each in value] if isinstance(was, list) and isinstance(value, list) else []
        if kept and value[: len(kept)] == kept:
            for place in reversed([place for place, each in enumerate(was) if each not in kept]):
                self.delete((*path, key), place)
            for text in map(self._spelled, value[len(kept) :]):
                self._add(self._node((*path, key)), text, [f"- {text}"])
        elif old := next((node for name, node in mapping.value if name.value == key), None):
            name = next(name for name, _ in mapping.value if name.value == key)
            is_beside = old.start_mark.line == name.end_mark.line and old.start_mark.index < _end(old)
            start = old.start_mark.index if is_beside else name.end_mark.index
            self._splice(start, _end(old), ("" if is_beside else ": ") + self._spelled(value))
        else:
            self._add(mapping, f"{self._spelled(key)}: {self._spelled(value)}", [])

    def append(self, path: tuple[Key, ...], entry: dict[str, Any]) -> None:
        """Adds a mapping to the list at `path`. If that is empty and its parent is a block, it becomes one too."""
        sequence, parent = self._node(path), self._node(path[:-1])
        lines = [f"{'  ' if n else '- '}{key}: {self._spelled(value)}" for n, (key, value) in enumerate(entry.items())]
        if not sequence.value and not parent.flow_style:
            name = next(name for name, _ in parent.value if name.value == path[-1])
            end = max(_end(sequence), name.end_mark.index + 1)
            self._insert_lines(self._line_end(end), name.start_mark.column + 2, lines)
            self._splice(name.end_mark.index, end, ":")
        else:
            self._add(sequence, self._spelled(entry), lines)

    def delete(self, path: tuple[Key, ...], key: Key) -> None:
        """Removes a member of a list, or a key of a mapping."""
        parent = self._node(path)
        pairs = parent.value if isinstance(key, str) else [(node, node) for node in parent.value]
        place = key if isinstance(key, int) else [name.value for name, _ in pairs].index(key)
        spans = [(first.start_mark.index, _end(last)) for first, last in pairs]
        start, end = spans[place]
        before = self.text[self.text.rfind("\n", 0, start) + 1 : start]
        if parent.flow_style or (isinstance(key, str) and before.strip()):
            is_last = place + 1 == len(spans)
            self._splice(
                spans[place - 1][1] if is_last and place else start, end if is_last else spans[place + 1][0], ""
            )
        else:
            start = self.text.rfind("-", 0, start) if isinstance(key, int) else start
            after = self.text.find("\n", self._line_end(end)) + 1 or len(self.text)
            self._splice(self.text.rfind("\n", 0, start) + 1, after, "")

    def _add(self, parent: Any, text: str, lines: list[str]) -> None:
        last = parent.value[-1] if parent.value else None
        first, last = last if isinstance(last, tuple) else (last, last)
        if not parent.flow_style:
            self._insert_lines(self._line_end(_end(last)), parent.start_mark.column, lines or [text])
        elif last is None:
            self._splice(parent.end_mark.index - 1, parent.end_mark.index - 1, text)
        else:
            is_apart = first.start_mark.line > parent.start_mark.line
            gap = self._newline + " " * first.start_mark.column if is_apart else " "
            self._splice(_end(last), _end(last), f",{gap}{text}")

    def _insert_lines(self, at: int, column: int, lines: list[str]) -> None:
        self._splice(at, at, "".join(f"{self._newline}{' ' * column}{line}" for line in lines))

    def _line_end(self, index: int) -> int:
        """A block of text ends after its last line break."""
        index = len(self.text[:index].rstrip())
        return index + len(self.text[index:].partition("\n")[0].rstrip("\r"))

    def _node(self, path: tuple[Key, ...]) -> Any:
        node: Any = yaml.compose(self.text.replace("\t", " ") if self._is_json else self.text, yaml.SafeLoader)
        for key in path:
            node = node.value[key] if isinstance(key, int) else next(v for name, v in node.value if name.value == key)
        return node

    def _spelled(self, value: Any) -> str:
        return json.dumps(value, ensure_ascii=False) if self._is_json else as_yaml(value)

    def _splice(self, start: int, end: int, text: str) -> None:
        self.text = self.text[:start] + text + self.text[end:]


def _end(node: Any) -> int:
    """A block's own end lies past the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return node.end_mark.index
