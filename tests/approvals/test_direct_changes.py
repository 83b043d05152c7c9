"""A receipt says so if an approver got their say by a direct change after the proposal."""

import pytest
from django.test import Client

from accounts import sign_in
from accounts.actors import COMMAND
from accounts.settings_edits import Edit
from approvals.requests import decisions
from receipts import log
from receipts.proof import events
from receipts.proof.demands import Demands
from receipts.signing_keys import public_keys
from spellbook.cli import verify
from steps.settings.review import save_or_propose
from tests.world import email, manual

ADMIN = email("admin")


def remarks(world, proposal):
    return world.events(proposal.case, events.Decided)[-1].event.direct_changes


@pytest.mark.parametrize(
    ("asset", "settings", "said"),
    [
        (
            "shop.orders",
            {"assets": [{"name": "shop.orders", "owner": ADMIN}]},
            [f"made {ADMIN} the owner of shop.orders"],
        ),
        (
            "revenue",
            {"teams": [{"name": "analytics", "members": [ADMIN]}]},
            ["added Admin to analytics"],
        ),
        (
            "shop.orders",
            {
                "assets": [{"name": "shop.orders", "owner": None}],
                "domains": [{"name": "shop", "escalate_to": [ADMIN]}],
            },
            [f"added {ADMIN} to the escalation chain of shop", "left shop.orders unowned"],
        ),
    ],
)
def test_a_decision_records_the_apply_that_gave_its_approver_the_say(world, asset, settings, said):
    proposal = world.propose(manual(asset=asset))
    world.apply(**settings)
    world.work()
    world.approve(proposal, "admin")
    assert remarks(world, proposal) == [f"The command line {did}." for did in said]


def test_the_receipts_page_and_verify_both_say_so(world, capsys):
    proposal = world.propose()
    world.apply(assets=[{"name": "shop.orders", "owner": ADMIN}])
    world.work()
    world.approve(proposal, "admin")
    world.work()
    world.warehouse.remove_duplicate()
    world.report(proposal, "admin")
    world.work()
    said = f"The command line made {ADMIN} the owner of shop.orders."
    receipt = log.latest_receipt(proposal.case.log_subject)
    assert said in world.browser("auditor").get(receipt.get_absolute_url()).text
    verify._report_receipt(world.receipt(proposal.case), public_keys(), Demands())
    assert said in capsys.readouterr().out


def test_one_note_covers_all_of_an_approvers_steps(world):
    proposal = world.propose(manual("first", title="First"), manual("second", title="Second"))
    world.apply(assets=[{"name": "shop.orders", "owner": ADMIN}])
    world.work()
    world.approve(proposal, "admin")
    assert log.history(proposal.case.log_subject).late_approvers() == [
        "Admin approved “First”, “Second”. Their access changed after the proposal, with no "
        f"review. The command line made {ADMIN} the owner of shop.orders."
    ]


def test_a_link_from_the_server_after_the_proposal_is_recorded(world):
    proposal, browser = world.propose(), Client()
    browser.post(f"/sign-in/link/{sign_in.issue_login_link(COMMAND, world.person('owner'))}/")
    actor = sign_in.actor_for_request(browser.get("/").wsgi_request)
    decisions.decide(actor, proposal, world.shown(proposal, "owner"), "approved")
    assert remarks(world, proposal) == ["The command line issued a sign-in link for Owner."]


def test_an_admins_deactivation_of_the_owner_is_recorded(world):
    proposal = world.propose()
    save_or_propose(world.actor("admin"), [Edit("people", email("owner"), {"active": False})])
    world.work()
    world.approve(proposal, "lead")
    assert remarks(world, proposal) == [
        f"Admin took away the say of {email('owner')}, who would have been asked first."
    ]


def test_earlier_unrelated_and_approved_changes_are_not_remarked_on(world):
    world.apply(assets=[{"name": "shop.orders", "owner": email("finance")}])
    proposal = world.propose()
    world.apply(assets=[{"name": "payouts", "owner": ADMIN}])
    change = save_or_propose(
        world.actor("admin"), [Edit("assets", "shop.orders", {"owner": ADMIN})]
    )
    world.approve(change, "finance")
    world.work()
    world.approve(proposal, "admin")
    assert remarks(world, proposal) == []
