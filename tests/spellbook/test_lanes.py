"""A decision never waits for pages, and pages never wait for good."""

import asyncio
import threading
from contextlib import closing

import pytest
from django.db import connection, transaction
from django.urls import reverse

from core.prepared import execute
from spellbook import lanes


class Site:
    """Behind the lanes. Requests for `stuck` stay inside until they are let go."""

    def __init__(self, stuck, page=None):
        self.stuck, self.entered, self.let_go = stuck, [], threading.Event()
        self._page = page
        self._lanes = lanes.Lanes(self._serve)

    def _serve(self, environ, start_response):
        self.entered.append(environ["PATH_INFO"])
        if environ["PATH_INFO"] == self.stuck:
            self.let_go.wait(20)
        elif self._page:
            with closing(connection):
                self._page()
        start_response("200 OK", [])
        return [b""]

    def ask(self, method, path):
        async def ignore(message):
            pass

        scope = {"type": "http", "method": method, "path": path, "http_version": "1.1"}
        scope |= {"query_string": b"", "headers": []}
        return asyncio.create_task(self._lanes(scope, None, ignore))

    async def until_entered(self, count):
        while len(self.entered) < count:
            await asyncio.sleep(0.01)


def play(scene):
    thread = threading.Thread(target=lambda: outcome.append(asyncio.run(scene())))
    outcome = []
    thread.start()  # Playwright may have left a loop running in this one.
    thread.join(10)
    (result,) = outcome
    return result


@pytest.mark.parametrize(
    "path", ["/integrations/slack/", "/requests/7/", "/proposals/7/", reverse("stop")]
)
def test_a_decision_is_served_while_pages_hold_every_other_thread(path):
    async def scene():
        site = Site(stuck="/")
        pages = [site.ask("GET", "/") for _ in range(3 * lanes.OTHER_THREADS)]
        await site.until_entered(lanes.OTHER_THREADS)
        await site.ask("POST", path)
        served_first = list(site.entered)
        site.let_go.set()
        await asyncio.gather(*pages)
        return served_first

    assert play(scene) == ["/"] * lanes.OTHER_THREADS + [path]


def read():
    for _ in range(100):
        execute("SELECT 1")


def test_a_page_under_way_pauses_for_a_decision(db, monkeypatch):
    monkeypatch.setattr(lanes, "GIVE_WAY_SECONDS", 60)

    async def scene():
        def page():
            read()
            assert is_deciding.wait(5)
            read()

        is_deciding, site = threading.Event(), Site(stuck="/stop/", page=page)
        shown = site.ask("GET", "/")
        await site.until_entered(1)
        decision = site.ask("POST", "/stop/")
        await site.until_entered(2)
        is_deciding.set()
        _, paused = await asyncio.wait([shown], timeout=0.5)
        site.let_go.set()
        await asyncio.gather(shown, decision)
        return paused == {shown}

    assert play(scene)


@pytest.mark.parametrize(("page", "patience"), [(read, 0.2), (transaction.atomic(read), 60)])
def test_a_stuck_decision_stops_neither_pages_nor_transactions(db, monkeypatch, page, patience):
    monkeypatch.setattr(lanes, "GIVE_WAY_SECONDS", patience)

    async def scene():
        site = Site(stuck="/stop/", page=page)
        decision = site.ask("POST", "/stop/")
        await site.until_entered(1)
        await site.ask("GET", "/")
        was_stuck = not decision.done()
        site.let_go.set()
        await decision
        return was_stuck

    assert play(scene)


def test_every_thread_can_have_a_connection(settings):
    pool = settings.DATABASES["default"]["OPTIONS"]["pool"]
    assert pool["max_size"] >= lanes.DECISION_THREADS + lanes.OTHER_THREADS
