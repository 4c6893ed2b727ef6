"""Where alerts arrive."""

import json
import threading
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nightly import free_port


class Inbox:
    """A webhook and a mail server on loopback."""

    def __init__(self):
        self.posts, self.mails, self.is_silent = [], [], False
        self._web_port, self._mail_port = free_port(), free_port()
        self.webhook = f"json://hook:planted-password@127.0.0.1:{self._web_port}/planted-token"
        self.email = f"mailto://127.0.0.1:{self._mail_port}?from=gate@example.com&to=team@example.com&mode=insecure"

    def start(self):
        from aiosmtpd.controller import Controller

        inbox, self._stopped = self, threading.Event()

        class Hook(BaseHTTPRequestHandler):
            def do_POST(self):
                post = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if inbox.is_silent:
                    inbox._stopped.wait()
                    return
                inbox.posts.append(post | {"path": self.path})
                self.send_response(200)
                self.end_headers()

        self._web = ThreadingHTTPServer(("127.0.0.1", self._web_port), Hook)
        threading.Thread(target=self._web.serve_forever).start()
        self._mail = Controller(self, hostname="127.0.0.1", port=self._mail_port)
        self._mail.start()

    def stop(self):
        self._stopped.set()
        self._web.shutdown()
        self._web.server_close()
        self._mail.stop()

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def take(self):
        """The webhook's posts since the last call, by title."""
        posts, self.posts = self.posts, []
        assert len({post["title"] for post in posts}) == len(posts)
        return {post["title"]: post["message"] for post in posts}


@pytest.fixture
def inbox():
    servers = Inbox()
    servers.start()
    yield servers
    servers.stop()
