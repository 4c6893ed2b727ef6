"""An `external` model is read back from its file, and a file can change values: in CSV, '' comes back as NULL."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import literal


@contextmanager
def read_back(context: dict[str, Any], warehouse: DuckDB, candidate: str) -> Iterator[str | None]:
    """Writes the candidate to a trial file and yields the rows read back, or None if the format changes nothing."""
    config, adapter, columns = context["config"], context["adapter"], warehouse.columns(candidate)
    location = context["render"](config.get("location", default=context["external_location"](context["this"], config)))
    options = context["render_write_options"](config)
    with TemporaryDirectory() as folder:
        trial = str(Path(folder, PurePosixPath(location.strip()).name))
        write_options = adapter.external_write_options(trial, options)
        kind = context["external_read_format"](config, options)
        readable = adapter.external_read_location(trial, options)
        is_exact = kind == "parquet" and readable == trial and not any("HUGEINT" in c.type for c in columns)
        if is_exact or not warehouse.rows(f"select 1 from {candidate} limit 1"):
            yield None
        else:
            warehouse.run(f"copy {candidate} to {literal(trial)} ({write_options})")
            reader = context["external_read_function"](readable, kind, config, options, columns.names)
            yield warehouse.create_temp_table(f"select * from {reader}")
