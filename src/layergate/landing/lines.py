"""Reads a landed file as text, and never more of one row than a row may hold."""

import io
from collections.abc import Iterator

from layergate.landing.folder import LandedFile
from layergate.landing.problems import BadFile

ROW_LIMIT = 16 << 20
TOO_LONG = f"This row is longer than the limit of {ROW_LIMIT >> 20} MB. Check that the file has line ends."


def open_text(file: LandedFile, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(file.open(), "utf-8-sig" if encoding == "utf-8" else encoding, newline="")


def lines(text: io.TextIOWrapper) -> Iterator[str]:
    number = 0
    while line := text.readline(ROW_LIMIT + 1):
        number += 1
        if len(line) > ROW_LIMIT:
            raise BadFile(TOO_LONG, number)
        yield line
