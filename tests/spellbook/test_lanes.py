"""A decision never waits for pages, and pages never wait for good."""

import asyncio
import threading

import pytest
from django.urls import reverse

from spellbook import lanes


class Site:
    """Behind the lanes. Requests for `stuck` stay inside until they are let go."""

    def __init__(self, stuck):
        self.stuck, self.entered, self.let_go = stuck, [], threading.Event()
        self._lanes = lanes.Lanes(self._serve)

    def _serve(self, environ, start_response):
        self.entered.append(environ["PATH_INFO"])
        if environ["PATH_INFO"] == self.stuck:
            self.let_go.wait(20)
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


def test_a_stuck_decision_does_not_stop_the_pages():
    async def scene():
        site = Site(stuck="/stop/")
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
