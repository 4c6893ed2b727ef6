"""The system's Chromium, with no network."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = "<img src=x onerror=alert(1)></script><b id=planted>"


@contextmanager
def chromium():
    arguments = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:  # as root, Chromium starts only without its sandbox
        yield playwright.chromium.launch(executable_path=PROGRAM, args=arguments, chromium_sandbox=os.geteuid() != 0)
