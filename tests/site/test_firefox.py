"""Shared links and Back, in Firefox. Playwright cannot drive a distribution's build, so this speaks Marionette."""

import json
import os
import shutil
import socket
import subprocess
import time

import pytest

from nightly import free_port

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")


class Tab:
    def __init__(self, connection, site):
        self._stream, self._site = connection.makefile("rwb"), site
        self._receive()
        self._send("NewSession")

    @property
    def url(self):
        return self._send("GetCurrentURL")

    def open(self, address):
        self._send("Navigate", url="about:blank")
        self._send("Navigate", url=address if address.startswith("file:") else f"{self._site}/{address}")

    def click(self, selector):
        [element] = self._send("FindElement", using="css selector", value=selector).values()
        self._move("ElementClick", id=element)

    def back(self):
        self._move("Back")

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(one => one.value || one.textContent)"
        return self._send("ExecuteScript", script=script, args=[selector])

    def _move(self, command, **arguments):
        before = self.url
        self._send(command, **arguments)
        eventually(lambda: self.url != before)

    def _send(self, command, **arguments):
        message = json.dumps([0, 0, f"WebDriver:{command}", arguments]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error
        return result.get("value")

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))


def eventually(holds):
    until = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < until
        time.sleep(0.1)


@pytest.fixture(scope="module")
def tab(shop, tmp_path_factory):
    if not FIREFOX:
        (pytest.fail if os.environ.get("REQUIRE_SERVERS") else pytest.skip)("Firefox is not installed")
    profile, port = tmp_path_factory.mktemp("firefox"), free_port()
    settings = {"marionette.port": port, "network.dns.disabled": True, "network.proxy.type": 0}  # so, no network
    (profile / "user.js").write_text("".join(f'user_pref("{k}", {json.dumps(v)});\n' for k, v in settings.items()))
    command = [FIREFOX, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}) as process:
        try:
            eventually((profile / "MarionetteActivePort").exists)
            with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
                yield Tab(connection, (shop.root / "target" / "site").as_uri())
        finally:
            process.terminate()


def test_the_table_of_models(tab):
    def view():
        return tab.texts("tbody tr:not([hidden]) a"), tab.texts("input:checked")

    tab.open("models.html")
    for selector in ("[value=blocked]", "[value=skipped]", "th button"):
        tab.click(selector)
    link, both = tab.url, (["app_shop_sales", "dwd_shop_orders"], ["blocked", "skipped"])
    tab.click("tbody tr:not([hidden]) a")
    tab.back()
    assert view() == both
    tab.back()
    tab.back()
    assert view() == (["dwd_shop_orders"], ["blocked"])
    tab.open(link)
    assert view() == both


def test_the_lineage(tab):
    def view():
        return tab.texts("#panel h2"), tab.texts(".node .name")

    tab.open("lineage.html#focus=app_shop_sales&column=revenue")
    traced = view()
    assert traced[0] == ["app_shop_sales.revenue"]
    tab.click("#panel a[href*='focus=dwd_shop_orders']")
    link, focused = tab.url, view()
    assert focused[0] == ["dwd_shop_orders.amount"]
    tab.click("#panel h2 a")
    tab.back()
    assert view() == focused
    tab.back()
    assert view() == traced
    tab.open(link)
    assert view() == focused
