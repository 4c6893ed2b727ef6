"""One source's ingest: checks what it declares, and hands it to the reader of its kind."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from layergate.errors import UserError, did_you_mean, needs_extra
from layergate.ingest.database import fetch_table
from layergate.ingest.request import FetchRequest, FetchResult
from layergate.ingest.writer import LandingWriter, landing_writer
from layergate.project.config import CONFIG_FILE, Config, with_env_vars
from layergate.project.files import LOGS
from layergate.project.yaml_file import read_document
from layergate.storage import located
from layergate.warehouse.servers import parsed_url

_SECRET_SETTING = re.compile(r"[?&][^=&]*(?:password|passwd|secret|token|jaas|pem)[^=&]*=([^&]+)", re.I)


def address_of(root: Path, config: Config, connection: str) -> str:
    """Only this connection's environment variables need to be set."""
    if connection not in config.connections:
        hint = did_you_mean(connection, config.connections)
        raise UserError(f"There is no `{connection}` under `connections` in {CONFIG_FILE}.{hint}")
    document = read_document(root / CONFIG_FILE, root)
    return str(with_env_vars(document, document.data["connections"][connection], "connections", connection)).strip()


def is_kafka(address: str) -> bool:
    return address.startswith("kafka://")


def fetch(root: Path, config: Config, request: FetchRequest) -> FetchResult:
    """Whatever goes wrong is raised as a `UserError` that holds no secret."""
    spec, files = request.spec, request.layout.spec
    address = address_of(root, config, spec.connection)
    if is_kafka(address) != bool(spec.topic):
        raise UserError(f"`{spec.connection}` {'is Kafka, so give `topic`' if spec.table else 'is no kafka:// URL'}.")
    if files.format not in (formats := ("jsonl", *LOGS) if spec.topic else ("parquet",)):
        raise UserError(f"Its files will be {' or '.join(formats)}. Set that as their `format`.")
    if files.done_marker or files.pattern or files.snapshot or files.encoding != "utf-8":
        raise UserError(
            "ingest writes these files itself. Remove their `done_marker`, `pattern`, `snapshot` and `encoding`."
        )
    with _as_user_error(address), landing_writer(located(root, files.folder), ZoneInfo(config.timezone)) as writer:
        if writer.is_remote and request.target:
            _claim(writer, request)
        if writer.is_blank and request.was_loaded:
            writer.start_afresh()
        if not spec.topic:
            return fetch_table(parsed_url(address, "kafka"), request, writer)
        with needs_extra("kafka", "Reading from Kafka"):
            from layergate.ingest.kafka import fetch_topic
        return fetch_topic(address, request, writer)


def _claim(writer: LandingWriter, request: FetchRequest) -> None:
    """Every checkout can reach a bucket, and another target may well read another database."""
    if (owner := writer.position.get("target", request.target)) != request.target and not request.takes_over:
        raise UserError(
            f"The target {owner} ingests into {request.layout.spec.folder}, and every target's builds read that. "
            f"Give {request.target} a folder of its own, or pass --take-over if it is to ingest there from now on."
        )
    writer.target = request.target


@contextmanager
def _as_user_error(address: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        text = str(error)
        for secret in _SECRET_SETTING.findall(address):  # a client library quotes a setting that it refuses
            text = re.sub(rf"(?<!\w)({re.escape(secret)}|{re.escape(unquote(secret))})(?!\w)", "*****", text)
        raise UserError(text) from None
    except Exception as error:  # its own text could quote a secret or a row
        last = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{'/'.join(Path(last.filename).parts[-2:])}:{last.lineno}"
        raise UserError(
            f"The load stopped on an unexpected {type(error).__name__}, at {place}. Nothing is lost. "
            "Check the connection's URL and the types of the columns, and run it again."
        ) from None
