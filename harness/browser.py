"""The Chromium on PATH, driven by Playwright."""

from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

from harness.processes import require

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def chromium() -> Iterator[Browser]:
    program = require("chromium", "chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=program, args=[*_OFFLINE, "--disable-gpu", "--no-first-run"]
        ) as browser,
    ):
        yield browser
