"""The everyday pages take a fixed number of statements, however much they show."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.cases.endings import close_unverified
from approvals.cases.records import comment
from approvals.execution.advancement import conclude_cases
from catalog.selectors import asset_by_name
from receipts import log
from spellbook.pages.proposals.inbox import count_needs
from steps.hold import holds
from tests.shop import job, listed
from tests.spellbook.polls import POLL, poll_address
from tests.world import email, manual

sizes = pytest.mark.parametrize("size", [1, 4])


def count(browser, address, status=200, **more):
    with CaptureQueriesContext(connection) as statements:
        assert browser.get(address, **more).status_code == status
    return len(statements)


def add_assets(world, size, *prefixes, **more):
    owned = {"domain": "shop", "owner": email("owner"), **more}
    world.apply(assets=[{"name": f"{p}{n}"} | owned for p in prefixes for n in range(size)])


def plan(world, size):
    """A proposal of `size` steps with as many comments, among as many other incidents."""
    proposal = world.propose(*(manual(f"s{n}") for n in range(size)))
    for number in range(size):
        comment(world.actor("oncall"), proposal.case, f"Remark {number}")
        world.open(title=f"Another {number}")
    world.work()
    return proposal


def carry_out(world, proposal):
    world.approve(proposal, "owner")
    world.warehouse.remove_duplicate()
    for step in proposal.current_steps():
        world.work()
        world.report(proposal, key=step.key)
    world.work()
    assert world.status(proposal) == "verified"


@sizes
def test_the_inbox(clock, world, wait, size):
    add_assets(world, size, "t", "v")
    add_assets(world, size, "g", also_approves=[email("governance")])
    verifying = []
    for _ in range(size):
        world.propose()
    wait(minutes=31)
    for number in range(size):
        world.propose()
        world.deny(world.propose(), "owner")
        verifying.append(world.started(manual(asset=f"v{number}")))
        world.started(
            manual("mine", f"t{number}"),
            manual("not", f"g{number}", assignee="analytics"),
            approvers=["owner", "governance"],
        )
        ended = world.open()
        holds.record_hold(world.actor("owner"), ended, asset_by_name("loader"), "")
        close_unverified(world.actor("owner"), ended, "Noise.")
        world.open()
    world.work()
    for proposal in verifying:
        world.report(proposal)
    conclude_cases()
    assert {world.status(proposal) for proposal in verifying} == {"verifying"}
    owner = world.browser("owner")
    inbox = owner.get("/")
    assert len(inbox.context["expired"]) == size
    verbs = [item.verb for item in inbox.context["needs"]]
    for verb in ("Approve", "Carry out", "Release", "Needs a fix"):
        assert verbs.count(verb) == size, verb
    assert count_needs(world.person("owner")) == len(verbs)
    assert count(owner, "/") == 15
    assert count(owner, poll_address(inbox), 204, headers=POLL) == 14
    assert count(owner, "/?view=answered") == 12
    assert count(world.browser("governance"), "/") == 11
    assert count(world.browser("admin"), "/") == 15


@sizes
def test_an_open_incident(world, size):
    owner, address = world.browser("owner"), plan(world, size).case.get_absolute_url()
    assert count(owner, address) == 27
    assert count(owner, poll_address(owner.get(address)), 204, headers=POLL) == 5


@sizes
def test_the_review_page_of_someone_who_is_asked(world, size):
    request, *_ = world.requests(plan(world, size))
    owner, address = world.browser("owner"), request.get_absolute_url()
    assert count(owner, address) == 33
    assert count(owner, poll_address(owner.get(address)), 204, headers=POLL) == 6


@sizes
def test_the_review_page_once_the_steps_have_started(world, size):
    add_assets(world, size, "t")
    proposal = world.started(*(manual(f"s{n}", f"t{n}") for n in range(size)))
    assert set(world.steps(proposal).values()) == {"running"}
    assert count(world.browser("owner"), proposal.get_absolute_url()) == 26
    assert count(world.browser("oncall"), proposal.get_absolute_url()) == 30


@sizes
def test_an_ended_incident_its_review_page_and_its_receipt(world, size):
    proposal, owner = plan(world, size), world.browser("owner")
    carry_out(world, proposal)
    receipt = log.latest_receipt(proposal.case.log_subject)
    assert count(owner, proposal.case.get_absolute_url()) == 23
    assert count(owner, proposal.get_absolute_url()) == 22
    assert count(owner, receipt.get_absolute_url()) == 12


@sizes
def test_the_review_page_of_jobs_that_each_write_several_assets(world, shop, size):
    add_assets(world, size, "a", "b")
    for number in range(size):
        shop.prefect.deploy(f"j{number}/main", {}, list)
    world.apply(jobs=[listed(f"j{n}", f"a{n}", f"b{n}") for n in range(size)])
    proposal = shop.propose(*(job(f"s{n}", f"j{n}") for n in range(size)))
    owner = world.browser("owner")
    assert count(owner, proposal.get_absolute_url()) == 33
    shop.prefect.is_working.clear()
    world.approve(proposal, "owner")
    world.work()
    assert set(world.steps(proposal).values()) == {"running"}
    # The runner reads each running job's connection, to say whether it can be cancelled.
    assert count(owner, proposal.get_absolute_url()) == 25 + size


def test_the_menus_count_takes_two_statements_when_nothing_waits(world, django_assert_num_queries):
    owner = world.person("owner")
    with django_assert_num_queries(2):
        assert count_needs(owner) == 0
    incident = world.open()
    assert count_needs(owner) == 1
    close_unverified(world.actor("owner"), incident, "Noise.")
    assert count_needs(owner) == 0
