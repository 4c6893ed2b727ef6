"""One source's ingest: checks what it declares, and hands it to the reader of its kind."""

from collections.abc import Callable, Sequence
from pathlib import Path

from layergate.engine.servers import parsed_url
from layergate.errors import UserError, did_you_mean, needs_extra
from layergate.ingest.database import pull_table
from layergate.ingest.dock import docked
from layergate.ingest.haul import Haul
from layergate.landing.fields import Layout
from layergate.project.config import CONFIG_FILE, Config
from layergate.project.files import LOGS, Ingest


def address_of(config: Config, connection: str) -> str:
    if connection not in config.connections:
        hint = did_you_mean(connection, config.connections)
        raise UserError(f"There is no `{connection}` under `connections` in {CONFIG_FILE}.{hint}")
    return config.connections[connection].strip()


def is_kafka(address: str) -> bool:
    return address.startswith("kafka://")


def pull(
    root: Path,
    config: Config,
    group: str,
    spec: Ingest,
    layout: Layout,
    tell: Callable[[Sequence[str]], None] = lambda changes: None,
    *,
    full: bool = False,
) -> Haul:
    """`group` is the Kafka consumer group, unless the source names its own."""
    address, files = address_of(config, spec.connection), layout.spec
    if is_kafka(address) != bool(spec.topic):
        raise UserError(f"`{spec.connection}` {'is Kafka, so give `topic`' if spec.table else 'is no kafka:// URL'}.")
    if files.format not in (formats := ("jsonl", *LOGS) if spec.topic else ("parquet",)):
        raise UserError(f"Its files will be {' or '.join(formats)}. Set that as their `format`.")
    if files.done_marker or files.pattern or files.encoding != "utf-8":
        raise UserError("ingest writes these files itself. Remove their `done_marker`, `pattern` and `encoding`.")
    with docked(root / Path(files.folder).expanduser(), config.yesterday()) as dock:
        if not spec.topic:
            return pull_table(parsed_url(address, "kafka"), spec, layout, dock, tell, full=full)
        with needs_extra("kafka", "Reading from Kafka"):
            from layergate.ingest.kafka import pull_topic
        return pull_topic(address, spec.topic, spec.group or group, files.format, dock, skips_lost=full)
