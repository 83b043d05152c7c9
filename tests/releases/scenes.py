"""What happens in a release's database: as much as is practical, through the real actions."""

import os
from contextlib import closing
from datetime import timedelta
from typing import get_args

import psycopg
import time_machine
from django.test import Client
from django.test.utils import setup_test_environment
from django.urls import reverse
from django.utils import timezone

from accounts import sign_in, tokens
from accounts.actors import COMMAND
from accounts.models import Agent
from approvals.cases.endings import close_unverified
from approvals.cases.planned_changes import (
    ChangeDraft,
    EmergencyDraft,
    propose_change,
    record_emergency,
)
from approvals.cases.records import comment
from approvals.cases.undos import UndoDraft, propose_undo
from approvals.execution import auto_approval, stop
from approvals.models import Case
from approvals.proposals import submission
from approvals.requests import delegation
from catalog.selectors import domain_by_name
from checks.mutes import mute
from checks.selectors import check_by_name
from core.schemas import parse
from demo import messages
from demo.fakes.pagerduty import FakePagerDuty
from demo.fakes.prefect import FakePrefect
from demo.fakes.slack import FakeSlack
from incidents.manual_merge import merge
from receipts import log, sequencer
from receipts.models import Receipt
from receipts.proof.records import Outcome
from spellbook.settings_file.apply import apply_file
from steps.hold import holds
from steps.hold.models import Hold
from tests.imports import samples
from tests.releases import feature_scenes
from tests.releases.facts import facts
from tests.shop import ADD_ONE, PRICES, ROLES, SQL_CLASS, grant, job, sql
from tests.warehouse import Warehouse
from tests.world import World, hold, manual, member

ALERT_SECRET = "only-for-this-release"
IN_SLACK = ["owner", "finance", "lead", "analyst", "oncall", "admin"]


class Scenes(World):
    def __init__(self, warehouse, settings):
        self.warehouse, self.clock, self.actors = warehouse, None, {}
        self.drafts_fixes = False
        apply_file(COMMAND, settings)
        self.secret = self.token()

    def actor(self, name):
        if name not in self.actors:
            self.actors[name] = super().actor(name)
        return self.actors[name]

    def post(self, path, body, secret=None):
        headers = {"Authorization": f"Bearer {secret or self.secret}", "Idempotency-Key": path}
        reply = Client(HTTP_HOST="127.0.0.1").post(path, body, "application/json", headers=headers)
        assert reply.status_code < 300, reply.text

    def settle(self, minutes=0):
        """Let time pass. A running job is looked at only every few seconds."""
        self.work()
        self.clock.shift(timedelta(minutes=minutes))
        self.work()

    def alarm(self, check):
        self.run_check(check)
        return Case.objects.filter(status="open").latest("pk")

    def planned(self, title, step):
        draft = parse(ChangeDraft, {"title": title, "cause": "It is needed.", "steps": [step]})
        return propose_change(self.actor("analyst"), draft)

    def people_and_catalog(self):
        link = sign_in.issue_login_link(COMMAND, self.person("admin"))
        Client(HTTP_HOST="127.0.0.1").post(reverse("login_link", args=[link]))
        sign_in.set_password(self.actor("owner"), self.person("owner"), "only for this release")
        self.token("owners-bot")
        tokens.revoke_tokens(COMMAND, Agent.objects.get(name="owners-bot"))
        samples.load(samples.manifest(), samples.results({samples.ORDERS: "success"}))
        samples.send(samples.event([samples.dataset("db.mart.orders")], [samples.dataset("out")]))
        points = [{"value": 412, "segment": {"country": "DE"}}]
        self.post("/api/v1/metrics", {"metric": "orders-per-hour", "points": points})
        self.post("/api/v1/changes", {"asset": "shop.prices", "summary": "A new price feed."})
        mute(self.actor("owner"), [check_by_name("has-rows")], timezone.now() + timedelta(hours=1))
        stop.lift(self.actor("admin"), stop.pull(self.actor("oncall"), "A drill.").pk)

    def a_fix_and_its_undo(self):
        incident = self.alarm("priced")
        comment(self.actor("oncall"), incident, "The café’s prices are “missing”.")
        steps = hold(), sql(row_limit=5), job("rebuild", "rebuild", after=["fix"], gates=["priced"])
        fix = self.propose(hold(), sql(), incident=incident, checks=["priced"])
        self.deny(fix, "owner", "Rebuild the revenue too.")
        self.revise(fix, *steps, checks=["priced"])
        asked = [request.pk for request in self.requests(fix, "finance")]
        delegation.hand_off(self.actor("finance"), fix, asked, self.person("oncall"))
        self.approve(fix, "oncall", "analyst", "owner")
        for _ in range(3):
            self.settle(1)
        self.report(fix, "finance", "pause")
        self.settle(1)
        holds.release_hold(self.actor("finance"), Hold.objects.get(), "Paid.")
        undo = propose_undo(self.actor("oncall"), fix, UndoDraft(steps=["fix"]))
        self.approve(undo, "owner")
        self.settle()
        return incident

    def other_endings(self):
        self.alarm("id-unique")
        self.warehouse.remove_duplicate()
        self.run_check("id-unique")
        first, second = self.open(title="=Totals look odd"), self.open("revenue", "Revenue is low")
        merge(self.actor("oncall"), second, first)
        ignored = self.propose(incident=first)
        for _ in range(4):
            self.settle(20)
        delegation.ask_again(self.actor("oncall"), ignored)
        close_unverified(self.actor("oncall"), first, "It was a false alarm.")
        self.approve(self.planned("Read the prices", grant()), "owner")
        self.settle(61)
        submission.withdraw(self.actor("analyst"), self.planned("Backfill", manual()), "Not now.")
        by_hand = EmergencyDraft(title="By hand", asset="shop.prices", done="Set.", reason="Late.")
        self.approve(record_emergency(self.actor("owner"), by_hand), "lead")
        self.deny(record_emergency(self.actor("owner"), by_hand), "lead")
        auto_approval.open_class(self.actor("admin"), domain_by_name("shop"), SQL_CLASS)
        self.planned("Raise a price", sql(statement=ADD_ONE))
        self.settle()

    def an_open_incident(self):
        alert = {"status": "firing", "labels": {"alertname": "PayoutsLate"}, "fingerprint": "a1"}
        alert |= {"annotations": {}, "startsAt": timezone.now().isoformat()}
        body = {"version": "4", "status": "firing", "alerts": [alert]}
        self.post("/integrations/alerts/prometheus/", body, ALERT_SECRET)
        self.settle()
        waiting = self.propose(incident=Case.objects.get(status="open", asset__name="payouts"))
        self.settle()
        return self.requests(waiting, "owner")[0]


def play(settings, scratch):
    """Return some files by name, and what the tests need to know to use the database."""
    setup_test_environment()
    with (
        closing(Warehouse(os.environ["DATABASE_URL"])) as warehouse,
        closing(FakePrefect()) as prefect,
        closing(FakeSlack(map(member, IN_SLACK), [])) as slack,
        closing(FakePagerDuty([])) as pagerduty,
    ):
        warehouse.reset()
        warehouse.run(f"{ROLES}; {PRICES}")
        prefect.deploy("rebuild/main", {}, lambda: None)
        messages.announce(slack, pagerduty)
        os.environ.update(
            WAREHOUSE_URL=warehouse.url,
            WAREHOUSE_WRITE_URL=psycopg.conninfo.make_conninfo(warehouse.url, user="shop_writer"),
            NEW_URL=warehouse.url,
            DEMO_PREFECT_URL=prefect.api_url,
            DEMO_ALERT_SECRET=ALERT_SECRET,
        )
        # Hours pass, well clear of the payouts' deadline, and end before the backup is made.
        with time_machine.travel((timezone.now() - timedelta(days=2)).replace(hour=17)) as clock:
            scenes = Scenes(warehouse, settings)
            scenes.clock = clock
            scenes.people_and_catalog()
            fixed = scenes.a_fix_and_its_undo()
            sequencer.rotate_key(COMMAND.frozen())
            scenes.other_endings()
            feature_scenes.monitors(scenes)
            feature_scenes.a_settings_change(scenes)
            feature_scenes.a_migration(scenes)
            feature_scenes.a_governed_metric(scenes)
            feature_scenes.costs(scenes)
        files = feature_scenes.a_signed_quorum(scenes, scratch / "authority")
        known = {"token": scenes.secret, "pending_request": scenes.an_open_incident().pk}
        known |= {"last_active_at": timezone.now().isoformat(), "facts": facts()}
    assert all(known["facts"].values()), known["facts"]
    assert set(Receipt.objects.values_list("outcome", flat=True)) == set(get_args(Outcome))
    return files | {"receipt.json": bytes(log.latest_receipt(fixed.log_subject).file)}, known
