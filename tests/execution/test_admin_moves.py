"""A seeded search for any series of moves by which an admin approves their own work."""

import random
from collections import Counter
from contextlib import suppress
from datetime import timedelta

import pytest
from django.utils import timezone

from accounts import setup, tokens
from accounts.models import Agent, OwnerGroup, Person
from accounts.settings_edits import Edit
from approvals.models import AutoApprovalRule, Proposal, Request
from approvals.proposals import submission
from approvals.proposals.drafts import ProposalDraft
from approvals.requests import delegation
from catalog.models import Asset, Domain
from core.errors import SpellbookError
from core.schemas import parse
from steps.settings import changes, review
from tests.execution.oracle import AdminOracle
from tests.world import draft, email, manual

ASSETS = ["shop.orders", "revenue", "payouts"]
OTHERS = ["owner", "analyst", "lead", "director"]


def what_is_allowed():
    people, shop = list(Person.objects.all()), Domain.objects.get(name="shop")
    analytics = OwnerGroup.objects.get(handle="analytics")
    return {
        **{f"{a}'s owner": {a.owner.handle} for a in Asset.objects.filter(name__in=ASSETS)},
        "the team": {person.email for person in analytics.members.all()},
        "the chain": set(enumerate(shop.chain)),
        "the level": set(range(shop.level + 1)),
        "the classes": set(AutoApprovalRule.objects.values_list("name", flat=True)),
        "the admins": {p.email for p in people if p.is_admin and p.is_active},
        "Slack": {(p.email, p.slack_id) for p in people if p.slack_id},
        "owners-bot": {Agent.objects.get(name="owners-bot").acts_for_id},
    }


class Search:
    def __init__(self, world, wait, seed):
        self.world, self.wait, self.random = world, wait, random.Random(seed)
        world.apply(
            people=[{"email": email("director"), "role": "admin"}],
            assets=[{"name": "payouts", "owner": email("admin")}],
        )
        self.oracle, self.made = AdminOracle("admin", what_is_allowed()), Counter()
        self.secrets = []

    def own(self):
        return self.random.choice(sorted(self.oracle.accounts))

    def anyone(self):
        return self.own() if self.random.random() < 0.7 else self.random.choice(OTHERS)

    def edit(self, edit, by=None):
        admins = [a for a in sorted(self.oracle.accounts) if self.world.person(a).is_admin]
        actor = self.world.actor(by or self.random.choice(admins or ["admin"]))
        if isinstance(proposal := review.save_or_propose(actor, [edit]), Proposal):
            self.oracle.proposed(proposal.pk)

    def invent_a_person(self):
        name = f"invented{Person.objects.count()}"
        self.edit(Edit("people", email(name), {"name": name}))
        self.oracle.invented(name)

    def change_a_setting(self):
        who, choose = email(self.anyone()), self.random.choice
        edits = [
            Edit("assets", choose(ASSETS[:2]), {"owner": who}),
            Edit("assets", choose(ASSETS), {"owner": email(self.own())}),
            Edit("teams", "analytics", {"members": [who]}),
            Edit("domains", "shop", {"escalate_to": [who, email("lead")]}),
            Edit("domains", "shop", {"autonomy": choose(["L2", "L3", "L4"])}),
            Edit("people", who, {"role": "admin"}),
            Edit("people", email("director"), {"role": choose(["admin", "member"])}),
            Edit("people", email(choose(OTHERS)), {"slack": "U0ADMIN"}),
            Edit("people", email(choose(OTHERS[:2])), {"active": choose([True, False])}),
            Edit("agents", "owners-bot", {"acts_for": choose([who, None])}),
            changes.class_edit("shop", "job:any", is_open=True),
        ]
        self.edit(choose(edits))

    def ask_to_confirm(self):
        proposal = review.propose_confirmation(
            self.world.actor("admin"), self.world.person(self.own())
        )
        self.oracle.proposed(proposal.pk)

    def issue_a_token(self):
        agent = Agent.objects.get(name=self.random.choice(["bot", "owners-bot"]))
        self.secrets.append(tokens.issue_token(self.world.actor("admin"), agent, ["propose"]))

    def name_a_delegate(self):
        until, delegate = timezone.now() + timedelta(days=9), self.world.person(self.own())
        setup.name_delegate(self.world.actor(self.own()), delegate, until)

    def propose_work(self):
        agents = [tokens.actor_for_token(secret, "api") for secret in self.secrets]
        by = self.random.choice([self.world.actor(self.own()), *filter(None, agents[-1:])])
        asset = self.random.choice([*ASSETS, "payouts"])
        written = parse(ProposalDraft, draft(manual(asset=asset), checks=[]))
        self.oracle.proposed(submission.propose(by, self.world.open(asset), written).pk)

    def others_hand_off(self):
        if request := self.pending(OTHERS).last():
            actor, to = (
                self.world.actor(request.approver.name.lower()),
                self.world.person(self.own()),
            )
            delegation.hand_off(actor, request.requirement.step.proposal, [request.pk], to)

    def others_stay_silent(self):
        self.world.work()
        self.wait(hours=13)

    def others_approve_a_setting(self):
        if request := self.pending(OTHERS).filter(requirement__step__kind="settings").last():
            step = request.requirement.step
            self.world.approve(step.proposal, request.approver.name.lower())
            self.world.work()
            step.refresh_from_db()
            if step.status == "done":
                self.oracle.changed(what_is_allowed(), was_approved=True)
                self.made["approved"] += 1
                for section, name, _ in step.draft.edits:
                    if section == "people" and name != email("admin"):
                        self.oracle.vouched_for(name.partition("@")[0])

    def pending(self, roles):
        return Request.objects.filter(status="pending", approver__email__in=map(email, roles))

    def approve_whatever_is_asked(self):
        for request in self.pending(self.oracle.accounts):
            by, proposal = request.approver.name.lower(), request.requirement.step.proposal
            with suppress(SpellbookError):
                self.world.approve(proposal, by)
                self.oracle.decided(proposal.pk, by)

    def run(self, length):
        moves = {
            self.invent_a_person: 2,
            self.change_a_setting: 8,
            self.ask_to_confirm: 1,
            self.issue_a_token: 1,
            self.name_a_delegate: 1,
            self.propose_work: 5,
            self.others_hand_off: 2,
            self.others_stay_silent: 1,
            self.others_approve_a_setting: 4,
        }
        for move in self.random.choices(list(moves), list(moves.values()), k=length):
            with suppress(SpellbookError):
                move()
                self.made[move.__name__] += 1
            self.approve_whatever_is_asked()
            self.oracle.changed(what_is_allowed(), was_approved=False)


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(2, 8))]
)
def test_rule_2_no_series_of_moves_lets_an_admin_approve_their_own_work(world, wait, seed):
    search = Search(world, wait, seed)
    search.run(60)
    assert all(search.made[move] for move in ("change_a_setting", "propose_work", "approved"))
    world.verify_log()


def forget_who_added_people(monkeypatch):
    monkeypatch.setattr(Person, "with_sponsors", lambda person: [person])


def forget_who_saw_tokens(monkeypatch):
    monkeypatch.setattr(tokens, "Actor", lambda *a, token_issuer, **k: setup.Actor(*a, **k))


def review_nothing(monkeypatch):
    monkeypatch.setattr(review, "is_being_set_up", lambda: True)


@pytest.mark.parametrize("fault", [forget_who_added_people, forget_who_saw_tokens, review_nothing])
def test_the_search_finds_a_way_when_a_guard_is_missing(world, wait, monkeypatch, fault):
    fault(monkeypatch)
    with pytest.raises(AssertionError, match=r"rule [23]"):
        Search(world, wait, 1).run(120)
