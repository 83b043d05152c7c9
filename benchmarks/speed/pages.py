"""The everyday pages after 100,000 incidents, beside the same pages after 1,000.

Two databases hold the same organisation, each behind its own web server. A few incidents go
through the real actions, and their rows are multiplied in SQL. One in a hundred is left open, with
other people. The measured incidents then happen for real, at the end of that history. Their owner,
who was asked in half of it, fetches each page over HTTP from both servers in turn. Each
database has half as many monitored tables as incidents.
"""

import os
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import psycopg
from django.db import connection

from benchmarks.sandbox import database
from benchmarks.speed.figures import Figure, Run, in_turns, ms, percentile
from demo import messages
from demo.clients import Refused, Visitor
from demo.fakes.pagerduty import FakePagerDuty
from demo.fakes.slack import FakeSlack
from spellbook.runtime.servers import PrivateServers
from spellbook.runtime.stack import PACKAGES, free_port, web_command
from spellbook.runtime.supervisor import Program

FEW, MANY, ROUNDS = 1_000, 100_000, 100
SLOWEST, MAX_GROWTH = 0.1, 1.5


def measure(run: Run) -> Iterator[Figure]:
    with database(run.folder) as servers:
        from benchmarks.speed import organisation as shop
        from benchmarks.speed.monitored_tables import add_monitored_tables
        from benchmarks.speed.multiplying import row_counts

        sites = []
        with (
            closing(FakeSlack(shop.MEMBERS.values(), [])) as slack,
            closing(FakePagerDuty(shop.MEMBERS)) as pagerduty,
        ):
            messages.announce(slack, pagerduty)
            history = shop.History()
            for name, incidents in (("few", FEW), ("many", run.size(MANY, least=FEW))):
                url = _work_on_a_copy(name)
                history.grow_to(incidents)
                pages = shop.todays_pages() + add_monitored_tables(incidents // 2)
                owner = serve(servers, name, url)
                owner.submit(shop.sign_in_link())
                sites.append(
                    [(page, partial(fetch, owner, page.path, page.says)) for page in pages]
                )
                yield Figure(f"Rows, with {name} incidents", row_counts())
        for (page, few), (_, many) in zip(*sites, strict=True):
            in_turns(5, few, many)  # Templates are compiled on first use.
            times = in_turns(run.size(ROUNDS, least=20), few, many)
            before, after = (percentile(each, 95) for each in times)
            yield Figure(
                page.name,
                f"p95 {ms(after)}, {after / before:.2f}×; median {ms(percentile(times[1], 50))}",
                f"p95 {ms(before)} at {FEW:,} incidents",
                f"under {ms(SLOWEST)}, and {MAX_GROWTH}×",
                after < SLOWEST and after <= before * MAX_GROWTH,
            )


def _work_on_a_copy(name: str) -> str:
    """Copy the first database, point Django at the copy, and return its address."""
    connection.close()
    connection.close_pool()  # type: ignore[attr-defined]
    server, _, first = os.environ["DATABASE_URL"].rpartition("/")
    with psycopg.connect(f"{server}/postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {first}")
    connection.settings_dict["NAME"] = name
    with connection.cursor() as cursor:  # Or the copy would count as a restore, and pull the stop.
        cursor.execute("DELETE FROM approvals_databaseidentity")
    return f"{server}/{name}"


def serve(servers: PrivateServers, name: str, url: str) -> Visitor:
    port = free_port()
    visitor = Visitor(f"http://127.0.0.1:{port}")

    def answers() -> bool:
        try:
            return bool(visitor.read("/sign-in/"))
        except (OSError, Refused):
            return False

    environment = os.environ | {"DATABASE_URL": url, "SPELLBOOK_URL": visitor.address}
    options = {"env": environment, "cwd": PACKAGES}
    servers.supervisor.start(Program(name, web_command("127.0.0.1", port), options=options))
    servers.supervisor.wait_until(answers, "Spellbook", 120)
    return visitor


def fetch(owner: Visitor, path: str, expected: str) -> None:
    if expected.encode() not in owner.read(path):
        raise AssertionError(f"{path} does not say “{expected}”.")
