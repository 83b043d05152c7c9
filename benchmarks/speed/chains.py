"""Chains of 5 and of 50 SQL steps on one table, each step after the one before.

Proposing includes every preview. Running is what the workers do from the approval to the last
step's end, here in one process. Both are timed in turns, and the median round counts.
"""

import os
import statistics
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import psycopg

from benchmarks import sandbox
from benchmarks.speed.figures import Figure, Run, ms, seconds

SHORT, LONG, ROUNDS, TOLERANCE = 5, 50, 3, 1.5
OWNER = "owner@example.com"
SETTINGS = {
    "people": [{"email": OWNER, "name": "Owner"}],
    "agents": [{"name": "agent"}],
    "connections": [
        {"name": "warehouse", "kind": "postgres", "monitors": "off"}
        | {"url": "${WAREHOUSE_URL}", "write_url": "${WAREHOUSE_URL}"}
    ],
    "domains": [{"name": "shop", "autonomy": "L2"}],
    "assets": [
        {"name": "shop.prices", "domain": "shop", "owner": OWNER, "connection": "warehouse"}
    ],
}
PRICES = """
    CREATE SCHEMA shop;
    CREATE TABLE shop.prices (id int PRIMARY KEY, cents int);
    INSERT INTO shop.prices SELECT n, 0 FROM generate_series(1, 1000) n
"""


def _time_chain(length: int) -> dict[str, float]:
    from accounts import selectors, tokens
    from accounts.actors import COMMAND, Actor
    from approvals.cases.planned_changes import ChangeDraft, propose_change
    from approvals.execution import step_runs
    from approvals.models import Proposal
    from approvals.requests import decisions
    from approvals.selectors import open_requests
    from core.schemas import parse

    token = tokens.issue_token(COMMAND, selectors.agent_by_name("agent"), ["propose"])
    agent = tokens.actor_for_token(token, "api")
    owner = Actor("browser", person=selectors.person_by_email(OWNER), signed_in_with="password")
    assert agent
    steps = [
        {"key": f"s{n}", "kind": "sql", "title": f"Step {n}", "asset": "shop.prices"}
        | {"statement": f"UPDATE shop.prices SET cents = cents + 1 WHERE id <= {n + 1}"}
        | {"after": [f"s{n - 1}"] if n else []}
        for n in range(length)
    ]
    draft = parse(ChangeDraft, {"title": "Reprice", "cause": "It is due.", "steps": steps})
    proposing = seconds(partial(propose_change, agent, draft))
    proposal = Proposal.objects.latest("pk")
    shown = {each.pk: each.requirement.step.digest for each in open_requests(proposal)}

    def run() -> None:
        decisions.decide(owner, proposal, shown, "approved")
        for _ in steps:
            step_runs.work_on_one()

    running = seconds(run)
    assert {step.status for step in proposal.current_steps()} == {"done"}
    return {"Proposing": proposing, "Running": running}


def measure(run: Run) -> Iterator[Figure]:
    with sandbox.database(run.folder):
        from django.conf import settings

        from accounts.actors import COMMAND
        from spellbook.settings_file.apply import apply_settings

        settings.WAKE_WORKERS, settings.PREVIEW_WAIT = False, 600
        with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as server:
            server.execute("CREATE DATABASE warehouse")
        url = psycopg.conninfo.make_conninfo(os.environ["DATABASE_URL"], dbname="warehouse")
        os.environ["WAREHOUSE_URL"] = url
        with psycopg.connect(url, autocommit=True) as warehouse:
            warehouse.execute(PRICES)
        apply_settings(COMMAND, SETTINGS)
        longest = run.size(LONG, least=2 * SHORT)
        times: dict[tuple[str, int], list[float]] = defaultdict(list)
        for length in [SHORT, longest] * ROUNDS:
            for work, span in _time_chain(length).items():
                times[work, length].append(span)
    for work in ("Proposing", "Running"):
        short, long = (statistics.median(times[work, length]) for length in (SHORT, longest))
        limit = TOLERANCE * longest / SHORT
        yield Figure(
            f"{work} a chain of {longest} SQL steps",
            f"{ms(long)}, {long / short:.1f} times as long",
            reference=f"{ms(short)} for {SHORT}",
            target=f"within {limit:.0f} times",
            is_met=long / short <= limit,
        )
