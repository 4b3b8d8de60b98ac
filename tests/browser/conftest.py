"""These tests need Chromium, so `make test` leaves them out. `make test ARGS=tests/browser` runs them."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

# Chromium finds no host but loopback. The one name stands for a site that has pointed itself there.
_NAMES = "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture(scope="session")
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    path = os.environ.get("CHROMIUM") or next(found, None)
    assert path, "Chromium is not on PATH: install it, or name it in the variable CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[_NAMES, "--no-proxy-server"])


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1360, "height": 900}) as context:
        opened = context.new_page()
        opened.set_default_timeout(20_000)
        yield opened
