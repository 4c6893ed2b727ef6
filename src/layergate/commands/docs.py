"""`layergate docs`."""

from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from layergate.dbt.invoke import parse_project
from layergate.errors import UserError
from layergate.ledger.ledger import Ledger
from layergate.project.config import load_config
from layergate.project.place import Place
from layergate.site.pages import Site


def write_docs(place: Place) -> Path:
    config = load_config(place.root)
    project = parse_project(place, config).project
    with Ledger(place.root, config, place.target_name()) as ledger:
        site = Site(project, ledger.target, ledger.last_run(), ledger.latest())
    return site.write(place.root / "target" / "site")


def site_server(folder: Path, port: int) -> ThreadingHTTPServer:
    try:
        return ThreadingHTTPServer(("127.0.0.1", port), partial(SimpleHTTPRequestHandler, directory=str(folder)))
    except OSError as error:
        raise UserError(f"Cannot serve on port {port}: {error.strerror}. Pass another with --port.") from None
