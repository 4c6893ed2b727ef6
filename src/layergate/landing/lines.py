"""Reads a landed file as blocks of lines, and never more of one line than a row may hold."""

import io
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from layergate.landing.arrays import Mask, Numbers
from layergate.landing.folder import LandedFile
from layergate.landing.problems import LINE, PROBLEM, TEXT, BadFile

BLOCK = 4 << 20
ROW_LIMIT = 16 << 20
TOO_LONG = f"This row is longer than the limit of {ROW_LIMIT >> 20} MB. Check that the file has line ends."


def read_lines(file: LandedFile, encoding: str, size: int | None = None) -> Iterator[pa.RecordBatch]:
    first = 1
    with (
        file.open() as raw,
        io.TextIOWrapper(raw, "utf-8-sig" if encoding == "utf-8" else encoding, newline="") as text,
    ):
        while block := (text.read(size or BLOCK) + text.readline(ROW_LIMIT + 1)).encode():
            data = np.frombuffer(block, np.uint8)
            is_end = data == ord("\n")
            if b"\r" in block:
                is_end[:-1] |= (data[:-1] == ord("\r")) & ~is_end[1:]
            is_end[-1] = True
            starts = np.append(0, np.flatnonzero(is_end) + 1).astype(np.int32)
            for place in np.flatnonzero(np.diff(starts) > ROW_LIMIT):
                raise BadFile(TOO_LONG, first + int(place))
            lines = pa.StringArray.from_buffers(len(starts) - 1, pa.py_buffer(starts), pa.py_buffer(block))
            yield as_lines(lines, np.arange(first, first + len(lines)))
            first += len(lines)


def as_lines(texts: pa.Array, numbers: Numbers) -> pa.RecordBatch:
    """Each line's text, with its line end; its number; and what is wrong with it, which is nothing yet."""
    return pa.record_batch({TEXT: texts, LINE: numbers, PROBLEM: pa.nulls(len(texts), pa.string())})


def bytes_of(texts: pa.StringArray) -> memoryview:
    """One text after another."""
    if not len(texts):
        return memoryview(b"")
    starts = np.frombuffer(texts.buffers()[1], np.int32)
    return memoryview(texts.buffers()[2] or b"")[starts[texts.offset] : starts[texts.offset + len(texts)]]


def with_columns(rows: pa.RecordBatch, columns: dict[str, pa.Array]) -> pa.RecordBatch:
    return pa.record_batch(dict(zip(rows.column_names, rows.columns, strict=True)) | columns)


def refuse(problems: pa.Array, lines: Numbers) -> None:
    """Raises the first of these problems, if there is one."""
    for place in np.flatnonzero(problems.is_valid())[:1]:
        raise BadFile(problems[place].as_py(), int(np.asarray(lines)[place]))


def readable(rows: pa.RecordBatch) -> pa.RecordBatch:
    has_problems = PROBLEM in rows.column_names and rows[PROBLEM].null_count < len(rows)
    return rows.filter(rows[PROBLEM].is_null()) if has_problems else rows


def flagged(rows: pa.RecordBatch, where: Mask, problem: str | pa.Array) -> pa.RecordBatch:
    """Gives these rows a problem, unless they have one."""
    if not where.any():
        return rows
    return with_columns(rows, {PROBLEM: pc.coalesce(rows[PROBLEM], pc.if_else(where, problem, None))})
