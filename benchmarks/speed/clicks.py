"""An owner's click in Slack, on a whole installation, alone, among 50 clients and during a scan.

Each click approves one SQL step of its own incident, whose check is old and so is measured again.
The step then runs, is verified and is told in Slack and PagerDuty. Clicks come twice a second,
whether or not the last one was answered. The clients ask for pages and API replies without a
pause, from another process on the same machine.
The target is relative to another release, so `benchmarks.compare_clicks` judges it.
"""

import json
import math
import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import cycle, islice
from multiprocessing.sharedctypes import Synchronized
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import NamedTuple

import psycopg

from benchmarks.chaos import estate
from benchmarks.chaos.cluster import Cluster, Door, command
from benchmarks.chaos.estate import OWNER, Case, Json
from benchmarks.chaos.services import Services
from benchmarks.speed import background_scan
from benchmarks.speed.figures import Figure, Run, ms, percentile
from demo.clients import wait_for
from demo.fakes.server import post
from demo.fakes.slack import FakeSlack

CLICKS, BETWEEN_CLICKS, CLIENTS = 100, 0.5, 50


class Times(NamedTuple):
    acknowledged: list[float]
    started: list[float]


def _propose(door: Door, number: int, table: str) -> Json:
    steps = Case(number, "slack", ["sql"]).steps(table, 1)
    estate.damage(table, [step["title"] for step in steps])
    incident = door.api.post("/incidents", {"title": f"Case {number}", "asset": table})
    draft = {"cause": "A retry.", "checks": [table], "steps": steps}
    return dict(door.api.post(f"/incidents/{incident['id']}/proposals", draft))


def _cards(slack: FakeSlack) -> dict[int, Json]:
    """The owner's messages that have a button to approve, by proposal."""
    return {
        json.loads(button["value"])["proposal"]: message
        for message in slack.conversation(estate.MEMBERS[OWNER])
        for button in message["blocks"][-1].get("elements", [])
        if button.get("action_id") == "approve"
    }


def _starts() -> dict[int, datetime]:
    """When a worker claimed each proposal's step."""
    with psycopg.connect(os.environ["DATABASE_URL"]) as database:
        started = "SELECT proposal_id, started_at FROM approvals_step WHERE started_at IS NOT NULL"
        return dict(database.execute(started).fetchall())


def _date_results(minutes_ago: int) -> None:
    """Whether a step's check is measured again would otherwise depend on how long set-up took."""
    with psycopg.connect(os.environ["DATABASE_URL"]) as database:
        database.execute(
            "UPDATE checks_checkrun SET finished_at = now() - %s"
            " WHERE purpose = 'baseline' AND finished_at IS NOT NULL",
            [timedelta(minutes=minutes_ago)],
        )


def _click_through(door: Door, slack: FakeSlack, cards: dict[int, Json]) -> Times:
    began = time.monotonic()

    def click(turn: int, card: Json) -> tuple[datetime, float]:
        time.sleep(max(0, began + turn * BETWEEN_CLICKS - time.monotonic()))
        signed = slack.signed(slack.click_payload(estate.MEMBERS[OWNER], card, "approve"))
        at = datetime.now(UTC)
        status, _ = post(f"{door.api.address}/integrations/slack/", *signed)
        assert status == 200
        return at, (datetime.now(UTC) - at).total_seconds()

    with ThreadPoolExecutor(20) as pool:
        clicks = dict(zip(cards, pool.map(click, range(len(cards)), cards.values()), strict=True))
    wait_for(lambda: _starts().keys() >= clicks.keys(), "the steps")
    starts = _starts()
    return Times(
        [took for _, took in clicks.values()],
        [(starts[proposal] - at).total_seconds() for proposal, (at, _) in clicks.items()],
    )


def _keep_busy(door: Door, proposals: list[Json], stop: Event, served: Synchronized) -> None:
    def client(number: int) -> None:
        browser, pk = door.browsers[OWNER], proposals[number % len(proposals)]["id"]
        asks = cycle(
            [
                lambda: browser.read("/incidents/"),
                lambda: browser.read(f"/incidents/{pk}/"),
                lambda: browser.read(f"/proposals/{pk}/"),
                lambda: door.api.get(f"/proposals/{pk}"),
            ]
        )
        while not stop.is_set():
            next(asks)()
            with served.get_lock():
                served.value += 1

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(client, range(CLIENTS)))


@contextmanager
def _crowd(door: Door, proposals: list[Json]) -> Iterator[Synchronized]:
    """Yield the count of requests served. Forked, because the clients are signed in."""
    forking = multiprocessing.get_context("fork")
    stop, served = forking.Event(), forking.Value("i")
    crowd = forking.Process(target=_keep_busy, args=(door, proposals, stop, served))
    crowd.start()
    try:
        wait_for(lambda: served.value > CLIENTS, "the clients")
        yield served
    finally:
        stop.set()
        crowd.join()
    assert crowd.exitcode == 0, "A client was refused."


def _watch_many_tables(folder: Path, count: int) -> None:
    (folder / "lake.json").write_text(json.dumps(background_scan.create_tables(count)))
    applied = command("apply", folder / "lake.json")
    assert applied.returncode == 0, applied.stderr
    background_scan.hold_back(count)


def measure(run: Run) -> Iterator[Figure]:
    size = run.size(CLICKS, least=10)
    lanes = math.ceil(3 * size / len(estate.DOMAINS))
    with closing(Services()) as services, closing(Cluster(run.folder, copies=1)) as cluster:
        os.environ["SPELLBOOK_API_RATE"] = "1000000"  # All the clients share one token.
        (door,) = cluster.start(estate.settings(lanes, "1d", services.prefect.api_url), lanes)
        _watch_many_tables(run.folder, run.size(background_scan.TABLES, least=100))
        proposals = [_propose(door, *each) for each in enumerate(estate.tables(lanes))]
        wait_for(lambda: len(_cards(services.slack)) == len(proposals), "the messages", 600)
        cards = iter(_cards(services.slack).items())

        def click() -> Times:
            _date_results(minutes_ago=10)
            return _click_through(door, services.slack, dict(islice(cards, size)))

        times = {"with no other client": click()}
        with _crowd(door, proposals) as served:
            began, before = time.monotonic(), served.value
            times[f"among {CLIENTS} clients"] = click()
            rate = (served.value - before) / (time.monotonic() - began)
            with background_scan.scanning():
                times["also during a scan"] = click()
    yield Figure("Served to the clients meanwhile", f"{rate:.0f} requests/s")
    for load, (acknowledged, started) in times.items():
        for work, spans, percent in (("step started", started, 95), ("answer", acknowledged, 99)):
            slow, usual = ms(percentile(spans, percent)), ms(percentile(spans, 50))
            yield Figure(f"Click → {work}, {load}", f"p{percent} {slow}; median {usual}")
