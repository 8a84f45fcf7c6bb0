"""A real Chromium that talks to nothing but the page."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.services.install import program

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
]


@contextmanager
def chromium():
    path = program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=_FLAGS) as browser:
        yield browser
