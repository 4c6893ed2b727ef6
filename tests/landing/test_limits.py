"""Oversized input is refused by name, before memory is spent on it."""

import gzip
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from landing.helpers import refuse
from layergate.errors import UserError
from layergate.landing.fields import Field, Layout
from layergate.landing.folder import list_files
from layergate.landing.reading import blaming, read_file
from layergate.landing.sniffer import sniff
from layergate.project.files import Files

MB = 1 << 20
LATIN_1 = os.fsdecode(b"caf\xe9")
TOO_LONG = "This row is longer than the limit of 16 MB"


def packed(start, filler=b"x", megabytes=1024, end=b""):
    """Gzip members can be joined, so a gigabyte is made without compressing one."""
    return gzip.compress(start) + gzip.compress(filler * (MB // len(filler))) * megabytes + gzip.compress(end)


OVERSIZED = {
    "a first row of 20 MB": ("csv", "csv", lambda: b"id," + b"x" * 20 * MB + b"\n1,a\n", f":1: {TOO_LONG}"),
    "a first data row of 20 MB": ("csv", "csv", lambda: b"id,v\n1," + b"x" * 20 * MB + b"\n", f":2: {TOO_LONG}"),
    "a line of 1 GB": ("csv", "csv.gz", lambda: packed(b"id,v\n1,"), f":2: {TOO_LONG}"),
    "a late line of 1 GB": ("csv", "csv.gz", lambda: packed(b"id,v\n" + b"1,a\n" * 99 + b"2,"), f":101: {TOO_LONG}"),
    "a quote that never closes": ("csv", "csv.gz", lambda: packed(b'id,v\n1,"', b"x" * 999 + b"\n"), f":2: {TOO_LONG}"),
    "a row of quoted lines": ("csv", "csv.gz", lambda: packed(b'id,v\n1,"', b"x" * 999 + b'","\n'), f":2: {TOO_LONG}"),
    "millions of columns": ("csv", "csv.gz", lambda: packed(b"id", b",", 8), ":1: This line has over 100,000 fields"),
    "JSON Lines": ("jsonl", "jsonl.gz", lambda: packed(b'{"id": 1}\n{"v": "'), f":2: {TOO_LONG}"),
    "Canal": ("canal", "json.gz", lambda: packed(b'{"data": "'), f":1: {TOO_LONG}"),
    "Debezium": ("debezium", "json.gz", lambda: packed(b'{"after": "'), f":1: {TOO_LONG}"),
    "no Parquet": ("parquet", "parquet.gz", lambda: packed(b""), ": This is not a Parquet file"),
    "Parquet without an end": ("parquet", "parquet.gz", lambda: packed(b"PAR1", megabytes=256), ": The file has no Parquet footer"),
    "a huge footer": ("parquet", "parquet.gz", lambda: packed(b"PAR1", megabytes=256, end=(255 * MB).to_bytes(4, "little") + b"PAR1"), ": Its Parquet footer is over"),
}  # fmt: skip


@pytest.mark.parametrize(("kind", "extension", "content", "says"), OVERSIZED.values(), ids=OVERSIZED)
def test_oversized_input_is_refused_in_little_memory(tmp_path, kind, extension, content, says):
    (tmp_path / f"f.{extension}").write_bytes(content())
    spec = Files(folder=".", format=kind)
    [file] = list_files(tmp_path, spec).files

    def as_a_build_does():
        with blaming(file, spec):
            list(read_file(file, Layout(spec, [Field("id"), Field("v")])))

    def as_new_does():
        sniff([file], spec, "t", refuse)
        as_a_build_does()

    tracemalloc.start()
    try:
        for read in (as_a_build_does, as_new_does):
            with pytest.raises(UserError) as raised:
                read()
            assert f"f.{extension}{says}" in str(raised.value)
            del raised
        assert tracemalloc.get_traced_memory()[1] < 200 * MB
    finally:
        tracemalloc.stop()


def test_long_rows_within_the_limit_load_however_many_there_are(tmp_path):
    value = "x" * 6 * MB
    (tmp_path / "f.csv").write_text("id,v\n" + f'1,"{value}"\n' * 4)
    spec = Files(folder=".", format="csv")
    files = list_files(tmp_path, spec).files
    assert list(sniff(files, spec, "t", refuse).columns) == ["id", "v"]
    tables = read_file(files[0], Layout(spec, [Field("id"), Field("v")]))
    assert [len(cell) for table in tables for cell in table["v"].to_pylist()] == [len(value)] * 4


def test_a_name_that_is_not_utf_8_stops_nothing_unless_the_file_would_be_read(tmp_path):
    (tmp_path / f"{LATIN_1}.pdf").touch()
    assert list_files(tmp_path, Files(folder=".", format="csv")).ignored == [r"caf\xe9.pdf"]
    (tmp_path / LATIN_1).mkdir()
    (tmp_path / LATIN_1 / "f.csv").touch()
    with pytest.raises(UserError, match=r"caf\\xe9/f.csv: The name of this file is not UTF-8"):
        list_files(tmp_path, Files(folder=".", format="csv"))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_the_commands_refuse_by_name_under_a_cap_of_1_gb(project):
    def capped(program, *arguments):
        command = ["prlimit", f"--data={1024 * MB}", Path(sys.executable).with_name(program), *arguments]
        done = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=False)
        assert done.returncode == (1 if program == "dbt" else 2)
        output = " ".join((done.stdout + done.stderr).replace(", line ", ":").split())
        assert not any(crash in output for crash in ("Traceback", "Unhandled error", "MemoryError"))
        return output

    bad = {
        "line": ("2024-03-02.csv.gz", packed(b"id,v\n1,"), f"landing/line/2024-03-02.csv.gz:2: {TOO_LONG}"),
        "name": (f"2024-03-02-{LATIN_1}.csv", "id,v\n2,b\n", r"landing/name/2024-03-02-caf\xe9.csv: The name of this"),
    }
    for table, (name, content, says) in bad.items():
        project.land(f"{table}/2024-03-01.csv", "id,v\n1,a\n")
        project.new(table)
        project.land(f"{table}/{name}", content)
        assert says in capped("layergate", "new", "other", table, "--files", f"landing/{table}")
    output = capped("dbt", "build")
    assert [says for *_, says in bad.values() if says not in output] == []
