"""A decision never waits for pages."""

import asyncio
import re
import threading

import pytest
from django.urls import reverse

from spellbook.web import thread_pools

PAGE_THREADS = thread_pools.EVERYDAY_THREADS + thread_pools.OTHER_THREADS


class Site:
    """Behind the pools. Requests for `stuck` stay inside until they are let go."""

    def __init__(self, stuck):
        self.stuck, self.entered, self.let_go = stuck, [], threading.Event()
        self.bodies = []
        self._pools = thread_pools.ThreadPools(self._serve)

    def _serve(self, environ, start_response):
        self.entered.append(environ["PATH_INFO"])
        self.bodies.append(environ["wsgi.input"].read())
        if re.fullmatch(self.stuck, environ["PATH_INFO"]):
            self.let_go.wait(20)
        start_response("200 OK", [])
        return [b""]

    def ask(self, method, path, body=b""):
        parts = [body[:4], body[4:]]

        async def receive():
            return {"type": "http.request", "body": parts.pop(0), "more_body": bool(parts)}

        async def ignore(message):
            pass

        scope = {"type": "http", "method": method, "path": path, "http_version": "1.1"}
        scope |= {"query_string": b"", "headers": []}
        return asyncio.create_task(self._pools(scope, receive, ignore))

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
        site = Site(stuck="/|/mcp")
        pages = [site.ask("GET", page) for page in ["/", "/mcp"] * 20]
        await site.until_entered(PAGE_THREADS)
        await site.ask("POST", path)
        served_first = list(site.entered)
        site.let_go.set()
        await asyncio.gather(*pages)
        return served_first

    assert play(scene)[PAGE_THREADS:] == [path]


@pytest.mark.parametrize("path", ["/", "/incidents/", "/requests/7/", "/api/v1/proposals/7"])
def test_an_everyday_page_is_served_while_slow_requests_hold_every_other_thread(path):
    async def scene():
        site = Site(stuck="/mcp|/audit/archive.zip")
        slow = [site.ask("GET", each) for each in ["/mcp", "/audit/archive.zip"] * 10]
        await site.until_entered(thread_pools.OTHER_THREADS)
        await site.ask("GET", path)
        served_first = list(site.entered)
        site.let_go.set()
        await asyncio.gather(*slow)
        return served_first

    assert play(scene)[thread_pools.OTHER_THREADS :] == [path]


def test_the_inbox_is_served_while_revisions_wait_for_the_warehouse():
    async def scene():
        site = Site(stuck="/api/v1/proposals/7")
        revisions = [site.ask("PUT", site.stuck) for _ in range(thread_pools.EVERYDAY_THREADS)]
        await site.until_entered(len(revisions))
        await site.ask("GET", "/")
        is_waiting = not any(each.done() for each in revisions)
        site.let_go.set()
        await asyncio.gather(*revisions)
        return is_waiting

    assert play(scene)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/stop/", b""),
        ("POST", "/stop/", b"action=stop"),
        ("POST", "/api/v1/stop", b"{}"),
        ("POST", "/integrations/slack/", b"command=%2Fspellbook&text=stop+now"),
        ("POST", "/mcp", b'{"method": "tools/call", "params": {"name": "pull_stop"}}'),
    ],
)
def test_the_stop_is_served_while_pages_and_decisions_hold_all_their_threads(method, path, body):
    async def scene():
        site = Site(stuck="/|/assets/|/requests/7/")
        asks = [("GET", "/"), ("GET", "/assets/"), ("POST", "/requests/7/")]
        stuck = [site.ask(*each) for each in asks * 20]
        await site.until_entered(PAGE_THREADS + thread_pools.DECISION_THREADS)
        await site.ask(method, path, body)
        served = site.entered[-1], b"".join(site.bodies)
        site.let_go.set()
        await asyncio.gather(*stuck)
        return served

    assert play(scene) == (path, body)


def test_every_thread_can_have_a_connection(settings):
    pool = settings.DATABASES["default"]["OPTIONS"]["pool"]
    assert (
        pool["max_size"] >= thread_pools.STOP_THREADS + thread_pools.DECISION_THREADS + PAGE_THREADS
    )
