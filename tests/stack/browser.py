"""What the tests in Chromium share."""

from concurrent.futures import ThreadPoolExecutor

from django.db import connection
from playwright.sync_api import expect


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def shows(page, text):
    """The page has that text, and fits a phone."""
    expect(page.get_by_role("main").get_by_text(text).first).to_be_visible()
    page.wait_for_load_state()  # A click returns before the next page's styles and scripts load.
    assert page.evaluate("document.documentElement.scrollWidth") <= 360, page.url


def in_thread(call, *arguments):
    """The ORM refuses to run beside Playwright's loop, so it gets a thread of its own."""

    def run():
        try:
            return call(*arguments)
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run).result()
