"""Reads a landed file as text, and never more of one row than a row may hold."""

import io
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from layergate.landing.folder import LandedFile
from layergate.landing.problems import BadFile

BLOCK = 4 << 20
ROW_LIMIT = 16 << 20
TOO_LONG = f"This row is longer than the limit of {ROW_LIMIT >> 20} MB. Check that the file has line ends."
TRUNCATED = "The file ends in the middle of a line, so it looks truncated. Land it again."
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")


@dataclass(frozen=True)
class Block:
    text: str
    """Whole lines."""
    first: int
    last: int

    @property
    def lines(self) -> list[str]:
        return _LINE.findall(self.text)


class Lines(Iterator[str]):
    """A file line by line, or in blocks for a reader that is quick. A block that it cannot read is taken `again`."""

    def __init__(self, text: io.TextIOWrapper) -> None:
        self._text = text
        self._again: deque[str] = deque()
        self.number = 0
        """Of the last line that was read."""

    def __next__(self) -> str:
        line = self._again.popleft() if self._again else self._text.readline(ROW_LIMIT + 1)
        if not line:
            raise StopIteration
        self.number += 1
        if len(line) > ROW_LIMIT:
            raise BadFile(TOO_LONG, self.number)
        return line

    def blocks(self, quote: str | None = None) -> Iterator[Block]:
        """A block takes a few more lines if it would otherwise seem to end between two quotes."""
        while text := self._text.read(BLOCK):
            first, rest = self.number + 1, self._text.readline(ROW_LIMIT + 1)
            text += rest
            self.number += text.count("\n") + ("\r" in text and text.count("\r") - text.count("\r\n"))
            self.number += not text.endswith(("\n", "\r"))
            if len(rest) > BLOCK and len(text) - max(text.rfind(end, 0, -2) for end in "\r\n") > ROW_LIMIT:
                raise BadFile(TOO_LONG, self.number)
            if quote and quote in text and text.count(quote) % 2:
                text += "".join(self._up_to(quote))
            yield Block(text, first, self.number)

    def _up_to(self, quote: str) -> Iterator[str]:
        size = 0
        for line in self:
            yield line
            if line.count(quote) % 2 or (size := size + len(line)) > BLOCK // 64:
                return

    def again(self, block: Block) -> Iterator[str]:
        """The block's lines. A row that goes on past them takes its further lines with `next`."""
        self._again, self.number = deque(block.lines), block.first - 1
        while self._again:
            yield next(self)


@contextmanager
def open_lines(file: LandedFile, encoding: str) -> Iterator[Lines]:
    with io.TextIOWrapper(file.open(), "utf-8-sig" if encoding == "utf-8" else encoding, newline="") as text:
        yield Lines(text)
