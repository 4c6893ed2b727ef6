"""The hashes by which a message is recognised when it is delivered again.

Buffers store them, so what is hashed must not change. It is each value as Python's `repr` prints it, with numbers as
strings.
"""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from layergate.landing.arrays import Mask, changed, concat, each_distinct, evaluated, listed, matches
from layergate.landing.exact_json import decode
from layergate.landing.members import Members, as_text
from layergate.landing.messages import Messages
from layergate.text import digest

_MAY_NEED_ESCAPES = r"['\\]|[^ -~]"


def of_messages(messages: Messages) -> pa.Array:
    heads = messages.heads
    pairs = concat("(", _image(messages.before), ", ", _image(messages.after), ")")
    changes = pc.if_else(heads["truncates"], "()", concat("[", listed(pairs, messages.owners, len(heads), ", "), "]"))
    origin, stamp, moment = (printed(heads[name]) for name in ("origin", "stamp", "moment"))
    return evaluated("sha256(x)[:16]", concat("(", origin, ", ", stamp, ", (", moment, ",), ", changes, ")"))


def of_rows(columns: Mapping[str, pa.Array], present: Mapping[str, Mask]) -> pa.Array:
    items = (pc.if_else(present[n], concat(f"({n!r}, ", printed(columns[n]), "), "), "") for n in sorted(columns))
    return evaluated("sha256(x)[:8]", concat("[", pc.ascii_rtrim(concat(*items), ", "), "]"))


def of_logs(names: pa.Array) -> pa.Array:
    return each_distinct(lambda name: digest(*decode(name))[:8], names)


def printed(texts: pa.Array) -> pa.Array:
    is_odd = matches(texts, _MAY_NEED_ESCAPES)
    quoted = changed(concat("'", texts, "'"), is_odd, lambda _: each_distinct(repr, texts.filter(is_odd)))
    return quoted.fill_null("None")


def _image(image: Members) -> pa.Array:
    is_other = matches(image.values, r"^[tf[{]")  # than a string or a number
    values = printed(as_text(changed(image.values, is_other, lambda others: pa.nulls(len(others), pa.string()))))
    others = each_distinct(lambda value: repr(decode(value)), image.values.filter(is_other))
    values = changed(values, is_other, lambda _: others)
    items = concat(printed(image.keys.dictionary).take(image.keys.indices), ": ", values)
    return pc.if_else(image.is_there, concat("{", listed(items, image.owners, len(image.is_there), ", "), "}"), "None")
