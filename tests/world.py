"""A small organisation, and short ways to drive it through the real actions."""

import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection
from django.test import Client

from accounts.actors import COMMAND, Actor
from accounts.models import Agent, Person
from accounts.tokens import actor_for_token, issue_token
from approvals import selectors
from approvals.execution.outcomes import report_step
from approvals.models import Proposal, Request, Step
from approvals.proposals import submission
from approvals.proposals.drafts import ProposalDraft
from approvals.requests import decisions
from checks.queue import run_now, waiting_runs
from checks.selectors import check_by_name
from core.errors import SpellbookError
from core.schemas import parse
from core.worker_jobs import SWEEP_STAGES, run_stage
from incidents.actions import IncidentDraft, open_incident
from receipts import log
from receipts.log_export import log_chunks
from receipts.models import Entry, Receipt
from receipts.proof import log_file
from receipts.proof.receipt import verify
from receipts.sequencer import place_entries
from receipts.signing_keys import public_keys
from spellbook.models import Heartbeat
from spellbook.settings_file.apply import apply_settings
from steps.job import retests
from tests import snapshots


def email(role):
    return f"{role}@example.com"


def member(role):
    return f"U0{role.upper()}"


ROLES = ["owner", "finance", "governance", "lead", "director", "analyst", "engineer", "oncall"]
SETTINGS = {
    "people": [
        *({"email": email(role), "name": role.capitalize()} for role in ROLES),
        {"email": email("admin"), "name": "Admin", "admin": True},
        {"email": email("auditor"), "name": "Auditor", "role": "auditor"},
    ],
    "teams": [{"name": "analytics", "members": [email("analyst"), email("engineer")]}],
    "agents": [{"name": "bot"}, {"name": "owners-bot", "acts_for": email("owner")}],
    "connections": [
        {"name": "warehouse", "kind": "postgres", "url": "${WAREHOUSE_URL}", "monitors": "off"}
    ],
    "domains": [
        {
            "name": "shop",
            "autonomy": "L2",
            "answer_within": "30m",
            "escalate_to": [email("lead"), email("director")],
        }
    ],
    "assets": [
        {
            "name": "shop.orders",
            "domain": "shop",
            "owner": email("owner"),
            "connection": "warehouse",
        },
        {"name": "revenue", "domain": "shop", "owner": "analytics", "reads": ["shop.orders"]},
        {"name": "payouts", "domain": "shop", "owner": email("finance"), "reads": ["revenue"]},
        {
            "name": "loader",
            "domain": "shop",
            "owner": email("owner"),
            "also_approves": [email("governance")],
            "writes": ["shop.orders"],
        },
    ],
    "checks": [
        {"name": "id-unique", "asset": "shop.orders", "kind": "unique", "column": "id"},
        {"name": "has-rows", "asset": "shop.orders", "kind": "row_count", "min": 1},
    ],
}


def manual(key="fix", asset="shop.orders", **more):
    step = {"instructions": f"Carry out {key}.", "undo": f"Take {key} back."}
    return {"key": key, "kind": "manual", "title": f"Step {key}", "asset": asset} | step | more


def hold(key="pause", asset="payouts", **more):
    return {"key": key, "kind": "hold", "title": f"Step {key}", "asset": asset} | more


def draft(*steps, **more):
    return {"cause": "A retry.", "checks": ["id-unique"], "steps": list(steps or [manual()])} | more


def together(*calls):
    """Run the calls at the same moment. Return each one's result, or its refusal."""
    barrier = threading.Barrier(len(calls))

    def run(call):
        barrier.wait()
        try:
            return call()
        except SpellbookError as refusal:
            return refusal
        finally:
            connection.close()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


class World:
    def __init__(self, warehouse):
        self.warehouse = warehouse
        self.expects_broken_receipts = False
        self.drafts_fixes = False  # Most tests write the proposal themselves.
        snapshots.once(lambda: self.apply(**SETTINGS))

    def apply(self, **sections):
        return apply_settings(COMMAND, sections)

    def person(self, role):
        return Person.objects.get(email=email(role))

    def token(self, agent="bot", scopes=("read", "propose", "ingest")):
        return issue_token(COMMAND, Agent.objects.get(name=agent), list(scopes))

    def actor(self, name, via="browser"):
        if name.endswith("bot"):
            return actor_for_token(self.token(name), "api")
        return Actor(via, person=self.person(name), signed_in_with="password")

    def browser(self, role):
        client = Client()
        client.force_login(self.person(role))
        return client

    def sweep(self):
        """One sweep of the quick worker. Return the jobs that it would send to the queues."""
        due = []
        for stage in SWEEP_STAGES:
            run_stage(stage, lambda job, _: due.append(job))
        return due

    def work(self):
        """Do what the workers would, until nothing is left."""
        Heartbeat.beat("scheduler")
        Heartbeat.beat("slow")
        for _ in range(40):
            logged = Entry.objects.count()
            # Most tests' connections lead nowhere, so a test that wants one called asks for it.
            due = [job for job in self.sweep() if job.name != "visit_connection"]
            due = [job for job in due if self.drafts_fixes or job.name != "draft_fixes"]
            # In production, a new log entry wakes the workers for another sweep.
            waiting = (Step.objects.ready(), waiting_runs("urgent"), retests.due())
            is_waiting = any(each.exists() for each in waiting)
            if not due and Entry.objects.count() == logged and not is_waiting:
                return
            for job in due:
                job.run()
        raise AssertionError("The workers never come to rest.")

    def run_check(self, *names):
        run_now(self.actor("oncall"), map(check_by_name, names))
        self.work()

    def open(self, asset="shop.orders", title="Orders are doubled"):
        return open_incident(self.actor("oncall"), IncidentDraft(title=title, asset=asset))

    def propose(self, *steps, by="bot", incident=None, **more):
        written = parse(ProposalDraft, draft(*steps, **more))
        return submission.propose(self.actor(by), incident or self.open(), written)

    def revise(self, proposal, *steps, by="bot", **more):
        return submission.revise(
            self.actor(by), proposal, parse(ProposalDraft, draft(*steps, **more))
        )

    def requests(self, proposal, role=None, status=Request.Status.PENDING):
        found = selectors.requests().filter(requirement__step__proposal=proposal, status=status)
        return list(found.filter(approver__email=email(role)) if role else found)

    def asked(self, proposal):
        """Who is being asked, by step."""
        asked = {}
        for request in self.requests(proposal):
            asked.setdefault(request.requirement.step.key, []).append(request.approver.name.lower())
        return asked

    def shown(self, proposal, role):
        return {each.pk: each.requirement.step.digest for each in self.requests(proposal, role)}

    def approve(self, proposal, *roles):
        for role in roles:
            decisions.decide(self.actor(role), proposal, self.shown(proposal, role), "approved")

    def deny(self, proposal, role, reason="Too risky."):
        decisions.decide(self.actor(role), proposal, self.shown(proposal, role), "denied", reason)

    def step(self, proposal, key="fix"):
        return proposal.steps.get(key=key, is_current=True)

    def steps(self, proposal):
        return {step.key: step.status for step in proposal.current_steps()}

    def status(self, proposal):
        return Proposal.objects.get(pk=proposal.pk).status

    def report(self, proposal, role="owner", key="fix", status="done", note=""):
        return report_step(self.actor(role), self.step(proposal, key), status, note)

    def started(self, *steps, approvers=("owner",), **more):
        proposal = self.propose(*steps, **more)
        self.approve(proposal, *approvers)
        self.work()
        return proposal

    def fixed(self):
        proposal = self.started()
        self.warehouse.remove_duplicate()
        self.report(proposal)
        self.work()
        return proposal

    def events(self, incident, kind):
        return log.history(incident.log_subject).all(kind)

    def receipt(self, incident):
        file = bytes(log.latest_receipt(incident.log_subject).file)
        return verify(file, public_keys())

    def verify_log(self):
        """As an auditor would, from an export."""
        place_entries()
        lines = b"".join(log_chunks()).decode().split("\n")[:-1]
        return log_file.verify(iter(lines), public_keys())

    def verify_every_receipt(self):
        for receipt in [] if self.expects_broken_receipts else Receipt.objects.all():
            verify(bytes(receipt.file), public_keys())
