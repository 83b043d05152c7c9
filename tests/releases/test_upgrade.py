"""A home that release 0.1.0's own code left in mid-work is upgraded in place, and carries on."""

import json
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest
import yaml

from accounts.actors import COMMAND
from demo.clients import Api, Visitor, wait_for
from spellbook.settings_file.apply import apply_file
from tests.releases import ROOT, first_release
from tests.releases.first_release import blocks, check_out
from tests.shop import ROLES, grant, sql
from tests.stack.installation import Installation
from tests.world import email, manual

TABLES = ["prices", "stock", "rates", "fees"]
GRANT_SECONDS = 40


class Company:
    """Follows 0.1.0's tutorial. Its token and its people's sessions are 0.1.0's throughout."""

    def __init__(self, installation, warehouse, release):
        self.installation, self.warehouse, self.docs = installation, warehouse, release / "docs"
        self.spellbook, self.people = installation.output_of, {}

    def set_up(self):
        folder = self.installation.folder
        place = {"domain": "shop", "owner": email("owner"), "connection": "warehouse"}
        priced = {"kind": "not_null", "column": "cents"}
        more = {
            "assets": [{"name": f"shop.{table}"} | place for table in TABLES],
            "checks": [{"name": table, "asset": f"shop.{table}"} | priced for table in TABLES],
        }
        people, jobs = blocks(self.docs / "getting-started.md", "yaml")
        self.dbt("build")
        self.apply(people)
        self.spellbook("import", "dbt", "target/")
        self.apply(jobs.replace("/srv/analytics", str(folder)) + yaml.dump(more))
        token = self.spellbook("token", "triage-bot", "--scope", "read,propose")
        self.api = Api(self.installation.address, token)
        for role in ("you", "owner"):
            self.people[role] = Visitor(self.installation.address)
            self.people[role].submit(self.spellbook("login-link", email(role)))

    def apply(self, text):
        (self.installation.folder / "spellbook.yaml").write_text(text)
        self.spellbook("apply", "spellbook.yaml")

    def dbt(self, command):
        options = {"cwd": self.installation.folder, "env": self.installation.environment()}
        subprocess.run([Path(sys.executable).with_name("dbt"), command], **options)

    def incident_on(self, asset):
        def find():
            listed = self.api.get("/incidents", status="open")["items"]
            return next((each["id"] for each in listed if each["asset"] == asset), None)

        return wait_for(find, f"an incident on {asset}")

    def alarm(self, table):
        self.api.post("/check-runs", {"check": table})
        return self.incident_on(f"shop.{table}")

    def propose(self, incident, step):
        return self.api.post(
            f"/incidents/{incident}/proposals", {"cause": "A gap.", "steps": [step]}
        )

    def latest(self, proposal):
        return self.api.get(f"/proposals/{proposal['id']}")

    def requests(self, proposal, role, status="pending"):
        found = (each for step in self.latest(proposal)["steps"] for each in step["requests"])
        return [r["url"] for r in found if (r["approver"], r["status"]) == (email(role), status)]

    def approve(self, proposal, role="owner"):
        url, *_ = wait_for(lambda: self.requests(proposal, role), f"a request to {role}")
        self.people[role].press(url, "action", "approve")

    def wait_for_first_step(self, proposal, status):
        wait_for(lambda: self.latest(proposal)["steps"][0]["status"] == status, f"a {status} step")

    def receipt(self, incident):
        """What `verify` says of it, given the key that 0.1.0 printed."""
        file = wait_for(lambda: self.api.receipt(incident), f"receipt {incident}", 180)
        (self.installation.folder / f"{incident}.json").write_bytes(file)
        return self.spellbook("verify", f"{incident}.json", "--key", "key.pem")

    def value(self, query):
        return self.warehouse.run(query).fetchone()[0]

    def guest_can_read(self):
        return self.value("SELECT has_table_privilege('shop_guest', 'shop.prices', 'SELECT')")


def mend(table):
    """A second run of it would show."""
    return f"UPDATE shop.{table} SET cents = coalesce(cents, 0) + 1"


@pytest.fixture
def company(warehouse, tmp_path):
    release = check_out(tmp_path / "0.1.0")
    warehouse.run(f"{ROLES}; {first_release.RAW_ORDERS}")
    for table in TABLES:
        warehouse.run(f"CREATE TABLE shop.{table} (id int PRIMARY KEY, cents int)")
        warehouse.run(f"INSERT INTO shop.{table} VALUES (1, NULL)")
        warehouse.run(f"GRANT ALL ON shop.{table} TO shop_writer WITH GRANT OPTION")
    warehouse.run("GRANT USAGE ON SCHEMA shop TO shop_writer WITH GRANT OPTION")
    first_release.write_project(tmp_path / "shop", warehouse)
    installation = Installation(tmp_path / "shop", (sys.executable, release / "manage.py"))
    installation.home = tmp_path / "home"
    installation.variables = {
        "WAREHOUSE_WRITE_URL": psycopg.conninfo.make_conninfo(warehouse.url, user="shop_writer"),
        "DO_NOT_TRACK": "1",
    }
    yield Company(installation, warehouse, release)
    installation.stop()
    warehouse.run("DROP SCHEMA raw CASCADE")


@pytest.mark.thorough
def test_open_incidents_pending_requests_and_a_live_grant_carry_on(company):
    installation, warehouse = company.installation, company.warehouse
    installation.start("up")
    assert company.spellbook("--version") == "Spellbook 0.1.0"
    company.set_up()
    (installation.folder / "key.pem").write_text(company.spellbook("key"))

    warehouse.run("UPDATE raw.orders SET status = upper(status)")
    company.dbt("build")
    company.spellbook("import", "dbt", "target/")
    example = re.search(r"(?s)/proposals .*?--json '(.*?)'", (company.docs / "api.md").read_text())
    path = f"/incidents/{company.incident_on('shop.orders')}/proposals"
    half_approved = company.api.post(path, json.loads(example[1]))
    company.approve(half_approved)
    pending = company.propose(company.alarm("prices"), sql(statement=mend("prices")))
    [link_in_a_message] = company.requests(pending, "owner")
    untouched = company.alarm("stock")
    under_way = company.propose(company.alarm("rates"), manual(asset="shop.rates"))
    company.approve(under_way)
    company.wait_for_first_step(under_way, "running")
    ended = company.propose(company.alarm("fees"), sql(statement=mend("fees"), asset="shop.fees"))
    company.approve(ended)
    assert "Outcome    verified" in company.receipt(ended["incident"])
    (installation.folder / f"{ended['incident']}.json").rename(installation.folder / "old.json")
    change = {"title": "Read", "cause": "An audit.", "steps": [grant(lasts=f"{GRANT_SECONDS}s")]}
    access = company.api.post("/planned-changes", change)
    asked_at = datetime.now(UTC)
    company.approve(access)
    company.wait_for_first_step(access, "done")
    granted_at = datetime.now(UTC)
    assert installation.stop() == 0
    assert company.guest_can_read()

    installation.program = (sys.executable, ROOT / "manage.py")
    installation.start("up")
    wait_for(installation.is_healthy, "the workers")
    running_at, lasts = datetime.now(UTC), timedelta(seconds=GRANT_SECONDS)
    wait_for(lambda: not company.guest_can_read(), "the revocation", 120)
    latest = max(running_at, granted_at + lasts) + timedelta(seconds=20)
    assert asked_at + lasts <= datetime.now(UTC) <= latest
    assert not company.api.get("/stop")["stopped"]

    company.spellbook("import", "dbt", "target/")  # The changelog's step.
    assert "waiting at the upgrade" in company.spellbook("doctor")
    assert b"shop.prices" in company.people["owner"].read(link_in_a_message)
    company.approve(pending)
    warehouse.run(mend("rates"))
    company.people["owner"].press(under_way["url"], "action", "done")
    company.approve(company.propose(untouched, sql(statement=mend("stock"), asset="shop.stock")))
    company.approve(half_approved, "you")
    company.wait_for_first_step(half_approved, "running")
    company.people["you"].press(half_approved["url"], "action", "done")
    company.approve(half_approved)
    company.approve(half_approved)  # Its job again, now that Spellbook knows what dbt would build.
    for incident in (untouched, *(p["incident"] for p in (pending, under_way, half_approved))):
        assert "Outcome    verified" in company.receipt(incident)
    assert "Outcome    completed" in company.receipt(access["incident"])
    assert [company.value(f"SELECT cents FROM shop.{table}") for table in TABLES] == [1, 1, 1, 1]
    assert company.value("SELECT min(status) FROM shop.orders") == "open"

    company.approve(company.api.post(f"/proposals/{ended['id']}/undo", {}))
    wait_for(lambda: company.value("SELECT cents IS NULL FROM shop.fees"), "the undo")
    (installation.folder / "log.jsonl").write_text(company.spellbook("export"))
    company.spellbook("verify", "log.jsonl", "--key", "key.pem", "--extends", "old.json")
    logs = "".join(file.read_text() for file in (installation.home / "logs").glob("*.log"))
    assert "Traceback" not in logs


def test_every_settings_example_of_its_manual_still_applies(db, tmp_path):
    file, applied = tmp_path / "spellbook.yaml", 0
    apply_file(COMMAND, ROOT / "tests/docs_settings.yaml")
    for page in sorted(check_out(tmp_path / "0.1.0", "docs").rglob("*.md")):
        for example in blocks(page, "yaml"):
            if not example.startswith("receivers:"):  # That one is Alertmanager's.
                file.write_text(example)
                apply_file(COMMAND, file)
                applied += 1
    assert applied == 28
