"""What changes between the sweep that finds a step ready and the worker that carries it out."""

from datetime import timedelta

import pytest

from approvals.cases.undos import UndoDraft, propose_undo
from approvals.execution import step_runs
from approvals.execution.advancement import advance, advance_cases, look_over_proposals
from approvals.verification.baseline_runs import MAX_BASELINE_AGE
from checks.models import CheckRun
from checks.runner import run_waiting_checks
from core.leases import LEASE
from receipts.proof import events
from tests.shop import ADD_ONE, job, listed, sql
from tests.world import email, hold, manual


@pytest.mark.parametrize("what", ["owner", "approver", "listing", "time"])
@pytest.mark.parametrize("is_marked_ready", [True, False])
def test_rule_4_an_approved_step_is_asked_about_again_if_its_approval_goes(
    clock, world, shop, what, is_marked_ready
):
    proposal = shop.propose(job(), checks=[])
    world.approve(proposal, "owner")
    if is_marked_ready:
        advance(proposal.case_id)
    assert world.step(proposal).is_ready == is_marked_ready
    {
        "owner": lambda: world.apply(assets=[{"name": "shop.prices", "owner": email("finance")}]),
        "approver": lambda: world.apply(people=[{"email": email("owner"), "active": False}]),
        "listing": lambda: world.apply(jobs=[listed("reprice", "shop.prices", "shop.orders")]),
        "time": lambda: clock.shift(timedelta(hours=24)),
    }[what]()
    step_runs.work_on_one()
    assert (world.status(proposal), shop.prefect.runs) == ("pending", {})
    assert not step_runs.work_on_one()


def test_an_approved_step_starts_without_waiting_for_the_sweep(world, shop):
    proposal = shop.propose(sql(statement=ADD_ONE), checks=[])
    world.approve(proposal, "owner")
    advance_cases()
    assert not world.step(proposal).is_ready
    assert step_runs.waiting_count() == 1
    assert step_runs.work_on_one()
    assert (world.steps(proposal), step_runs.waiting_count()) == ({"fix": "done"}, 0)


def test_a_step_that_waits_for_a_measurement_asks_once_and_starts_when_it_comes(clock, world, shop):
    proposal = shop.propose(sql())
    world.work()
    clock.shift(MAX_BASELINE_AGE + timedelta(seconds=1))
    world.approve(proposal, "owner")
    assert step_runs.work_on_one()
    assert "Waiting to measure" in world.step(proposal).held_up_by
    assert step_runs.waiting_count() == 0

    measuring = CheckRun.objects.filter(finished_at=None)
    measuring.update(status=CheckRun.Status.RUNNING)
    look_over_proposals()
    assert measuring.update(status=CheckRun.Status.QUEUED) == 1

    run_waiting_checks()
    assert step_runs.work_on_one()
    assert world.steps(proposal) == {"fix": "done"}


def test_rule_4_a_hold_in_a_denied_proposal_does_not_start_on_an_old_digest(world):
    proposal = world.propose(hold(), manual())
    world.deny(proposal, "owner")
    world.approve(proposal, "finance")
    world.apply(assets=[{"name": "payouts", "connection": "warehouse"}])
    advance_cases()
    assert world.step(proposal, "pause").status == "waiting"


def test_rule_7_one_low_domain_keeps_a_step_from_running_unasked(world, shop):
    world.apply(
        domains=[{"name": "money", "autonomy": "L2"}],
        assets=[{"name": "payouts", "domain": "money"}],
    )
    shop.set_level(3)
    for domain in ("shop", "money"):
        shop.open_class("job:publish", domain)
    assert world.requests(shop.propose(job(name="publish", parameters={"day": "2027-03-01"})))


def test_rule_7_an_undo_is_asked_about_though_its_own_jobs_class_is_open(world, shop):
    sending = job(name="publish", parameters={"day": "2027-03-01"})
    proposal = shop.carried_out(sending, approvers=["analyst", "finance"])
    shop.set_level(3)
    shop.open_class("job:unpublish")
    taking_back = propose_undo(world.actor("oncall"), proposal, UndoDraft())
    assert world.asked(taking_back) == {"fix": ["finance"]}


def test_rule_11_a_slow_worker_changes_nothing_once_its_step_was_given_up(clock, world, shop):
    proposal = shop.ready(sql(statement=ADD_ONE))
    slow = step_runs.claim(world.step(proposal))
    clock.shift(LEASE)
    step_runs.work_on_one()
    step_runs.start(slow)
    assert (world.steps(proposal), shop.prices()[0]) == ({"fix": "failed"}, 100)
    assert len(world.events(proposal.case, events.StepEnded)) == 1
