import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.stack.installation import Installation

expect.set_options(timeout=45_000)


@pytest.fixture
def installation(tmp_path):
    installation = Installation(tmp_path)
    yield installation
    installation.stop()


@pytest.fixture
def page():
    """A phone-sized Chromium. Any script error or blocked resource fails the test."""
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=next(found, None), args=["--disable-background-networking"]
        )
        page, faults = browser.new_page(viewport={"width": 360, "height": 740}), []
        page.set_default_timeout(45_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        yield page
        browser.close()
    assert faults == []
