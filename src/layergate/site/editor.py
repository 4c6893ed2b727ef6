"""Serves the site with its editor, to this machine and to whoever has the link."""

import json
import secrets
import threading
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ValidationError, model_validator

from layergate.errors import UserError
from layergate.project.config import Strict
from layergate.site.offers import FIELDS, LABELS

LONGEST_REQUEST = 100_000


class Request(Strict):
    """It names a model and never a file, and has no place for SQL."""

    action: Literal["list", "try", "save", "remove"]
    model: str
    rule: str | None = None
    """The id of the rule to change or remove."""
    type: str | None = None
    column: str | None = None
    settings: dict[str, str] = {}

    @model_validator(mode="after")
    def _holds_no_sql(self) -> Self:
        is_named = self.rule or (self.type in LABELS and self.action != "remove") or self.action == "list"
        is_nested = any(text.lstrip().startswith("{") for name, text in self.settings.items() if name != "regex")
        if not is_named or is_nested or self.settings.keys() - {*FIELDS, "severity", "quarantine"}:
            raise ValueError("it is not a rule that the editor offers")
        return self


class Editor:
    def __init__(self, folder: Path, answer: Callable[[Request], Any]) -> None:
        self.token, self._answer, self._lock = secrets.token_urlsafe(24), answer, threading.Lock()
        self.handler = partial(_Handler, self, directory=str(folder))

    def answer(self, body: bytes) -> tuple[HTTPStatus, Any]:
        try:
            request = Request.model_validate_json(body)
            with self._lock:  # dbt can do one thing at a time
                return HTTPStatus.OK, self._answer(request)
        except ValidationError:
            return HTTPStatus.BAD_REQUEST, {"error": "The editor does not take this. Use `layergate rule`."}
        except UserError as error:
            return HTTPStatus.UNPROCESSABLE_ENTITY, {"error": str(error)}


class _Handler(SimpleHTTPRequestHandler):
    """The token is the first part of every path. A cookie would go to every other server on this machine too."""

    server: ThreadingHTTPServer

    def __init__(self, editor: Editor, *arguments: Any, **named: Any) -> None:
        self._editor = editor
        super().__init__(*arguments, **named)

    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        _, token, path = [*self.path.split("/", 2), "", ""][:3]
        host, origin = self.headers.get("Host"), self.headers.get("Origin")
        is_ours = host in [f"{name}:{self.server.server_port}" for name in ("127.0.0.1", "localhost")]
        is_ours &= origin == f"http://{host}" or (origin is None and self.command != "POST")
        if not (is_ours and secrets.compare_digest(token.encode(), self._editor.token.encode())):
            self.send_error(HTTPStatus.FORBIDDEN, "Open the link that `layergate docs --serve --edit` printed")
            return False
        self.path = f"/{path}"
        return True

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if self.path != "/rules" or not length.isdecimal() or int(length) > LONGEST_REQUEST:
            self.send_error(HTTPStatus.BAD_REQUEST)
            return
        status, answer = self._editor.answer(self.rfile.read(int(length)))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer, default=str).encode())

    def end_headers(self) -> None:
        for name, value in {
            "Referrer-Policy": "same-origin",
            "X-Frame-Options": "DENY",
            "Cache-Control": "no-store",
        }.items():
            self.send_header(name, value)
        super().end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        """Each line would hold the token."""
