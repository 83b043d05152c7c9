"""The inbox finds its work in SQL. It must find whom `eligibility` and `holds` would name."""

from datetime import timedelta

import pytest
from django.utils import timezone

from accounts.models import Person
from accounts.setup import name_delegate
from approvals.cases.endings import close_unverified
from approvals.models import Progress, Step
from approvals.requests import eligibility
from catalog.selectors import asset_by_name
from incidents.pending_work import Tasks, recently_expired
from steps.hold import holds
from steps.hold.models import Hold
from tests import snapshots
from tests.world import email, manual


def leaving(*roles):
    return {"people": [{"email": email(role), "active": False} for role in roles]}


def owning(asset, owner):
    return {"assets": [{"name": asset, "owner": owner}]}


UPHEAVALS = {
    "nothing": {},
    "the owner leaves": leaving("owner"),
    "the owner becomes an auditor": {"people": [{"email": email("owner"), "role": "auditor"}]},
    "half the team leaves": leaving("analyst"),
    "the whole team leaves": leaving("analyst", "engineer"),
    "the owner and the first of the chain leave": leaving("owner", "lead"),
    "owners and chain leave": leaving("owner", "finance", "lead", "director"),
    "the table gets another owner": owning("shop.orders", email("oncall")),
    "the table loses its owner": owning("shop.orders", None),
    "the stray gets an owner": owning("stray", "analytics"),
    "the chain is a team": {"domains": [{"name": "shop", "escalate_to": ["analytics"]}]}
    | leaving("owner", "lead"),
    "owners and assignees are away": {"away": {"owner": "oncall", "analyst": "governance"}},
    "an approver and their delegate are away": {"away": {"lead": "admin", "admin": "oncall"}},
    "the chain is away": {"away": {"director": "oncall"}} | leaving("owner", "finance", "lead"),
}


@pytest.mark.thorough
def test_steps_and_holds_go_to_those_whom_the_rules_name_whoever_comes_and_goes(world, shop):
    world.apply(assets=[{"name": "stray", "domain": "shop"}])
    world.started(manual("owned"))
    world.started(manual("assigned", "payouts", assignee="analytics"), approvers=["finance"])
    world.started(manual("of-a-team", "revenue"), approvers=["analyst"])
    world.started(manual("co-approved", "loader"), approvers=["owner", "governance"])
    world.started(manual("unowned", "stray"), approvers=["lead"])
    world.started(manual("own-work", "shop.prices"), by="owner", approvers=["lead"])
    incident = world.open()
    for role, asset in [("owner", "shop.orders"), ("analyst", "revenue"), ("finance", "payouts")]:
        holds.record_hold(world.actor(role), incident, asset_by_name(asset), "")
    close_unverified(world.actor("owner"), incident, "Noise.")
    assert (Step.objects.filter(status="running").count(), Hold.objects.count()) == (6, 3)

    go_back = snapshots.keep()
    for upheaval, sections in UPHEAVALS.items():
        world.apply(**{name: each for name, each in sections.items() if name != "away"})
        for role, delegate in sections.get("away", {}).items():
            until = timezone.now() + timedelta(days=1)
            name_delegate(world.actor(role), world.person(delegate), until)
        doers = {step: eligibility.doers(step) for step in Step.objects.order_by("pk")}
        keepers = {hold: holds.keepers(hold) for hold in Hold.objects.all()}
        assert all([*doers.values(), *keepers.values()]), upheaval
        for person in Person.objects.all():
            expected = [[each for each in of if person in of[each]] for of in (doers, keepers)]
            found = [Tasks(person).steps_to_do(), Tasks(person).holds_to_release()]
            assert found == expected, (upheaval, person)
        go_back()


def who(finds):
    return sorted(each.name.lower() for each in Person.objects.deciders() if finds(Tasks(each)))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, ["owner"]),
        (owning("shop.orders", "analytics"), ["analyst", "engineer"]),
        (owning("shop.orders", None), ["admin"]),
        (leaving("owner"), ["admin"]),
    ],
)
def test_incidents_and_blind_checks_go_to_the_owner_or_else_to_admins(world, change, expected):
    world.open()
    broken = {"kind": "pattern", "column": "email", "matches": "("}
    world.apply(checks=[{"name": "blind", "asset": "shop.orders"} | broken])
    world.run_check("blind")
    world.apply(**change)
    assert who(lambda tasks: tasks.incidents_in(Progress.NEEDS_FIX)) == expected
    assert who(Tasks.blind_checks) == expected


@pytest.mark.parametrize(
    ("by", "expected"),
    [("bot", ["finance"]), ("oncall", ["finance", "oncall"]), ("owners-bot", ["finance", "owner"])],
)
def test_a_denied_proposal_goes_to_its_author_and_the_incidents_owner(world, by, expected):
    proposal = world.propose(manual(asset="revenue"), by=by, incident=world.open("payouts"))
    assert who(Tasks.stuck_proposals) == []
    world.deny(proposal, "analyst")
    assert who(Tasks.stuck_proposals) == expected


def test_a_failed_proposal_also_goes_to_the_owners_of_what_it_touched(world):
    proposal = world.started(manual(asset="revenue"), approvers=["analyst"])
    world.report(proposal, "analyst", status="failed", note="No access.")
    assert who(Tasks.stuck_proposals) == ["analyst", "engineer", "owner"]


def test_an_expired_request_is_shown_for_a_week_or_while_its_proposal_is_active(clock, world, wait):
    active, ended = world.propose(), world.propose()
    wait(minutes=31)
    close_unverified(world.actor("owner"), ended.case, "Noise.")

    def shown():
        return [r.requirement.step.proposal for r in recently_expired(world.person("owner"))]

    assert sorted(shown(), key=lambda each: each.pk) == [active, ended]
    wait(days=8)
    assert shown() == [active]
