"""A real Chromium, which asks nothing of the network by itself."""

import contextlib
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

needed = pytest.mark.skipif(not shutil.which("chromium") and not os.environ.get("CI"), reason="needs chromium")


@contextlib.contextmanager
def page():
    """Any host but this machine is unknown to it."""
    flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield browser.new_page(viewport={"width": 1400, "height": 1000})
        browser.close()
