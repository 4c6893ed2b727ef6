"""What a sheet's XML says of its cells, and calamine leaves out: formulas, and formats that pad a number."""

import io
import re
from dataclasses import dataclass, field
from xml.etree import ElementTree
from zipfile import ZipFile

from layergate.project.files import column_letters, column_place

Address = tuple[int, int]
"""A line, and a place in it."""
_PADDING = re.compile(r"0[0 -]*0")


@dataclass
class Marks:
    uncalculated: list[Address] = field(default_factory=list)
    """Formulas that a program wrote without their values."""
    totals: set[int] = field(default_factory=set)
    """The lines with a formula that adds up or averages other cells of its own column."""
    paddings: dict[Address, str] = field(default_factory=dict)
    """Such as 00000 or 000-00-0000."""


def read_marks(package: ZipFile, sheet: str) -> Marks:
    book, links = (ElementTree.fromstring(package.read(f"xl/{p}")) for p in ("workbook.xml", "_rels/workbook.xml.rels"))
    ids = [v for s in book.iterfind(".//{*}sheet") if s.get("name") == sheet for k, v in s.items() if k.endswith("}id")]
    target = next(link.get("Target", "") for link in links if link.get("Id") in ids)
    content, paddings = package.read(target[1:] if target.startswith("/") else f"xl/{target}"), _paddings(package)
    marks, zeros, has_results, line = Marks(), [], False, 0
    elements = ElementTree.iterparse(io.BytesIO(content)) if paddings or re.search(rb"[<:]f[\s>/]", content) else ()
    for row in (element for _, element in elements if element.tag.rpartition("}")[2] == "row"):
        line, place = int(row.get("r", line + 1)), -1
        for cell in row:
            place = column_place(address.rstrip("0123456789")) if (address := cell.get("r")) else place + 1
            if padding := paddings.get(cell.get("s", "0")):
                marks.paddings[line, place] = padding
            if (formula := cell.findtext("{*}f")) is None:
                continue
            value, kind = cell.findtext("{*}v"), cell.get("t")
            if kind != "inlineStr" and (value is None or (not value and kind != "str")):
                marks.uncalculated.append((line, place))
            zeros += [(line, place)] if value in ("", "0") and kind != "b" else []
            has_results |= value not in (None, "", "0")
            own = rf"\$?{column_letters(place)}\$?\d+"
            sums = rf"(SUM|AVERAGE)\({own}([:,]{own})+\)|{own}(\+{own})+|SUBTOTAL\(\d+,\s*({own}:{own}|\w*\[.*\])\)"
            if re.fullmatch(rf"=?({sums})", formula, re.I):
                marks.totals.add(line)
        row.clear()
    # Some programs store 0 in every formula, and ask Excel to calculate them on opening.
    if not has_results and any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr")):
        marks.uncalculated += zeros
    return marks


def _paddings(package: ZipFile) -> dict[str, str]:
    """By the number of the style."""
    if "xl/styles.xml" not in package.namelist():
        return {}
    styles = ElementTree.fromstring(package.read("xl/styles.xml"))
    codes = {f.get("numFmtId"): re.sub(r'[\\"]', "", f.get("formatCode", "")) for f in styles.iterfind("{*}numFmts/*")}
    used = (codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/*"))
    return {str(number): code for number, code in enumerate(used) if _PADDING.fullmatch(code)}


def padded(number: int, padding: str) -> str:
    digits = list(str(number).zfill(padding.count("0")))
    shown = [digits.pop() if sign == "0" else sign for sign in reversed(padding)]
    return "".join([*digits, *reversed(shown)])
