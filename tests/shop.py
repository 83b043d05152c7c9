"""A table that Spellbook may change, jobs that it may start, and short ways to write such steps."""

import time
from contextlib import closing

import psycopg
import pytest
from django.utils import timezone

from accounts.models import Agent
from approvals.execution import auto_approval
from approvals.execution.advancement import advance
from approvals.models import Execution, Step
from catalog.models import QueryPermission
from catalog.selectors import domain_by_name
from connectors.transport import http
from demo.fakes.prefect import FakePrefect
from tests.world import email

ROLES = """
    DO $$ BEGIN
        CREATE ROLE shop_writer LOGIN CREATEROLE;
        CREATE ROLE shop_guest LOGIN;
        GRANT CREATE ON DATABASE warehouse TO shop_writer;
    EXCEPTION WHEN duplicate_object THEN NULL; END $$
"""
PRICES = """
    CREATE TABLE shop.prices (id int PRIMARY KEY, cents int);
    INSERT INTO shop.prices VALUES (1, 100), (2, NULL), (3, NULL);
    GRANT USAGE ON SCHEMA shop TO shop_writer WITH GRANT OPTION;
    GRANT ALL ON shop.prices, shop.orders TO shop_writer WITH GRANT OPTION;
"""
MEND = "UPDATE shop.prices SET cents = 1 WHERE cents IS NULL"
ADD_ONE = "UPDATE shop.prices SET cents = cents + 1 WHERE id = 1"  # Each run of it shows.
SQL_CLASS = "sql:warehouse/shop.prices"


def sql(key="fix", statement=MEND, asset="shop.prices", **more):
    step = {"key": key, "kind": "sql", "title": f"Step {key}", "asset": asset}
    return step | {"statement": statement} | more


def job(key="fix", name="reprice", **more):
    return {"key": key, "kind": "job", "title": f"Step {key}", "job": name} | more


def grant(key="fix", **more):
    step = {"key": key, "kind": "grant", "title": f"Step {key}", "asset": "shop.prices"}
    return step | {"role": "shop_guest", "lasts": "1h"} | more


def listed(name, *writes, **more):
    listing = {"name": name, "connection": "prefect", "runs": f"{name}/main", "writes": [*writes]}
    return listing | (more or {"rerunnable": True})


class Shop:
    """`shop.prices` has two null prices. The job `reprice` and the statement MEND fill them."""

    def __init__(self, world, prefect):
        self.world, self.prefect, self.ran = world, prefect, []
        self.failing = set()
        for name in ("reprice", "rebuild", "publish", "unpublish", "purge"):
            prefect.deploy(f"{name}/main", {}, lambda name=name, **given: self._run(name, given))
        day = {"day": {"type": "date"}}
        world.apply(
            connections=[
                {"name": "prefect", "kind": "prefect", "url": prefect.api_url},
                {"name": "warehouse", "kind": "postgres"}
                | {"url": "${WAREHOUSE_URL}", "write_url": "${WAREHOUSE_WRITE_URL}"},
            ],
            assets=[
                {"name": "shop.prices", "domain": "shop", "owner": email("owner")}
                | {"connection": "warehouse"},
                {"name": "revenue", "reads": ["shop.orders", "shop.prices"]},
            ],
            checks=[
                {"name": "priced", "asset": "shop.prices", "kind": "not_null", "column": "cents"}
            ],
            jobs=[
                listed("reprice", "shop.prices"),
                listed("rebuild", "revenue"),
                listed("publish", "revenue", "payouts", undo="unpublish", parameters=day),
                listed("unpublish", "payouts", undo="publish", parameters=day),
                listed("purge", "shop.prices", irreversible="The rows are gone."),
            ],
        )

    def _run(self, name, parameters):
        self.ran.append((name, parameters) if parameters else name)
        if name in self.failing:
            raise RuntimeError("first@example.com is no price")
        if name == "reprice":
            self.world.warehouse.run(MEND)

    def prices(self):
        rows = self.world.warehouse.run("SELECT cents FROM shop.prices ORDER BY id")
        return [cents for (cents,) in rows]

    def guest_can_read(self):
        query = "SELECT has_table_privilege('shop_guest', 'shop.prices', 'SELECT')"
        return self.world.warehouse.run(query).fetchone()[0]

    def propose(self, *steps, incident=None, checks=("priced",), **more):
        incident = incident or self.world.open("shop.prices", "Prices are missing")
        return self.world.propose(*steps, incident=incident, checks=list(checks), **more)

    def ready(self, *steps):
        """Approved, if it has to be, and waiting only for a worker."""
        proposal = self.propose(*steps, checks=[])
        if self.world.requests(proposal):
            self.world.approve(proposal, "owner")
        advance(proposal.case_id)
        return proposal

    def carried_out(self, *steps, approvers=("owner",), **more):
        proposal = self.propose(*steps, **more)
        self.world.approve(proposal, *approvers)
        self.work()
        return proposal

    def look(self):
        """Let every poll fall due, once."""
        Execution.objects.exclude(lease_until=None).update(lease_until=timezone.now())
        self.world.work()

    def work(self):
        """Work until no job is running."""
        self.world.work()
        for _ in range(500):
            if not Step.objects.filter(status="running").exclude(attempt="").exists():
                return
            time.sleep(0.01)
            self.look()
        raise AssertionError("A job never ends.")

    def set_level(self, level, **more):
        self.world.apply(domains=[{"name": "shop", "autonomy": f"L{level}"} | more])

    def open_class(self, name, domain="shop"):
        auto_approval.open_class(self.world.actor("admin"), domain_by_name(domain), name)

    def allow_queries(self, agent="bot"):
        """Every owner lets it see counts, so that it is told at once what would not work."""
        for owner in ("owner", "finance"):
            QueryPermission.objects.create(
                given_by=self.world.person(owner), agent=Agent.objects.get(name=agent)
            )

    def open_classes(self):
        return sorted(domain_by_name("shop").open_classes.values_list("name", flat=True))


@pytest.fixture
def shop(world, monkeypatch):
    world.warehouse.run(ROLES)
    world.warehouse.run(PRICES)
    writer = psycopg.conninfo.make_conninfo(world.warehouse.owner_url, user="shop_writer")
    monkeypatch.setenv("WAREHOUSE_WRITE_URL", writer)
    monkeypatch.setattr(http, "FIRST_PAUSE_SECONDS", 0)
    with closing(FakePrefect()) as prefect:
        yield Shop(world, prefect)
