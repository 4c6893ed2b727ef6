"""A digest of a model's SQL that stays the same across comments, layout, targets and versions of our macros."""

import re
from collections.abc import Iterable
from typing import Any

from sqlglot import Dialect
from sqlglot.errors import SqlglotError

from layergate.partitions.sql.template import Template
from layergate.project.nodes import Node
from layergate.text import digest


def sql_fingerprint(template: Template, node: Node, inputs: Iterable[Node], hooks: Iterable[str]) -> str:
    """`hooks` are the statements of its hooks on which its rows depend."""
    names = {other.in_sql: f"ref_{digest(other.name)}" for other in inputs}
    names[node.in_sql] = "this"
    relation = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, filter(None, names)))})(?![\w\"])")

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(member) for key, member in value.items()}
        is_sql = isinstance(value, str)
        return (
            normalised(relation.sub(lambda found: names[found[0]], value), template.dialect.name) if is_sql else value
        )

    parts = [template.text, template.header, *hooks, *(call.signature for call in template.calls)]
    return digest(node.partition, *map(plain, parts))


def normalised(sql: str, engine: str) -> str:
    """The SQL without its comments and layout."""
    tokenizer = Dialect.get_or_raise(engine).tokenizer()
    try:
        words = [sql[token.start : token.end + 1] for token in tokenizer.tokenize(sql)]
    except SqlglotError:
        return sql
    keywords = (" ".join(word.upper().split()) for word in words)
    return " ".join(keyword if keyword in tokenizer.KEYWORDS else w for keyword, w in zip(keywords, words, strict=True))
