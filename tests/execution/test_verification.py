"""Rule 9."""

from datetime import timedelta

import pytest

from approvals.cases.endings import close_unverified
from approvals.execution.advancement import conclude_cases
from approvals.models import Case
from approvals.proposals import submission
from approvals.verification.verification import check_again
from checks.queue import queue_due_checks
from checks.runner import run_waiting_checks
from core.errors import Conflict, Invalid
from receipts import log
from receipts.proof import events
from tests.world import hold, manual

UNIQUE = {"name": "id-unique", "asset": "shop.orders", "kind": "unique", "column": "id"}


def state(proposal):
    incident = Case.objects.get(pk=proposal.case_id)
    return incident.status, incident.phase


def finish(world, proposal):
    world.report(proposal)
    world.work()
    return state(proposal)


def test_rule_9_passing_checks_after_the_last_step_resolve_the_incident(world):
    proposal = world.fixed()
    history = world.receipt(proposal.case).history
    assert state(proposal) == ("resolved", "verified")
    assert history.before["id-unique"].value == 1
    assert history.last(events.Verified).event.measurements[0].value == 0


def test_rule_9_a_failure_goes_back_to_people_with_the_measured_values(world):
    proposal = world.started()
    assert finish(world, proposal) == ("open", "verification_failed")
    assert log.latest_receipt(proposal.case.log_subject) is None
    owner = world.browser("owner")
    assert "Verification failed" in owner.get("/").text
    assert "id has 1 duplicate in 3 rows." in owner.get(proposal.get_absolute_url()).text
    world.warehouse.remove_duplicate()
    check_again(world.actor("owner"), proposal.case)
    world.work()
    assert state(proposal) == ("resolved", "verified")


def test_rule_9_a_pass_from_before_the_last_step_does_not_count(world):
    world.warehouse.remove_duplicate()
    proposal = world.started()
    world.warehouse.reset()
    assert finish(world, proposal) == ("open", "verification_failed")


@pytest.mark.parametrize("damage", ["DELETE FROM shop.orders", "DROP TABLE shop.orders"])
def test_rule_9_no_data_and_errors_are_not_passes(world, damage):
    proposal = world.started()
    world.warehouse.run(damage)
    assert finish(world, proposal) == ("open", "verification_failed")


def test_a_verification_that_met_an_outage_is_tried_again_by_itself(clock, world, monkeypatch):
    proposal = world.started()
    world.warehouse.remove_duplicate()
    with monkeypatch.context() as outage:
        outage.setenv("WAREHOUSE_URL", "postgresql:///shop?host=/nowhere")
        assert finish(world, proposal) == ("open", "verification_failed")
    clock.shift(timedelta(minutes=5))
    world.work()
    assert state(proposal) == ("resolved", "verified")


def test_rule_9_with_no_check_nothing_is_verified(world):
    assert finish(world, world.started(checks=[])) == ("open", "verification_failed")


def test_rule_9_the_check_that_opened_the_incident_always_counts(world):
    world.run_check("id-unique")
    proposal = world.started(incident=Case.objects.get(), checks=["has-rows"])
    assert finish(world, proposal) == ("open", "verification_failed")


def test_rule_9_loosening_a_check_afterwards_does_not_help(world):
    proposal = world.started()
    world.apply(
        checks=[{"name": "id-unique", "asset": "shop.orders", "kind": "row_count", "min": 1}]
    )
    world.run_check("id-unique")
    assert finish(world, proposal) == ("open", "verification_failed")


def test_rule_9_a_failing_check_cannot_be_dropped_by_revising_or_withdrawing(world):
    proposal = world.started(checks=["id-unique", "has-rows"])
    finish(world, proposal)
    world.revise(proposal, checks=["has-rows"])
    world.work()
    assert state(proposal) == ("open", "verification_failed")
    submission.withdraw(world.actor("bot"), proposal)
    check_again(world.actor("owner"), proposal.case)
    world.work()
    assert state(proposal) == ("open", "needs_fix")


def test_a_check_named_by_mistake_can_be_dropped_until_someone_approves(world):
    proposal = world.propose(manual(), manual("other", "payouts"), checks=["id-unique", "has-rows"])
    world.revise(proposal, manual(), manual("other", "payouts"), checks=["has-rows"])
    world.approve(proposal, "owner")
    world.revise(proposal, manual(), manual("other", "payouts"), checks=[])
    assert [check.name for check in proposal.case.proof.all()] == ["has-rows"]


def test_rule_9_the_latest_run_decides(world):
    proposal = world.started()
    world.warehouse.remove_duplicate()
    world.report(proposal)
    conclude_cases()
    run_waiting_checks()
    world.warehouse.reset()
    world.apply(checks=[UNIQUE | {"every": "5m"}])
    queue_due_checks()
    run_waiting_checks()
    world.work()
    assert state(proposal) == ("open", "verification_failed")


def test_rule_9_running_the_checks_early_resolves_nothing(world):
    proposal = world.started()
    world.warehouse.remove_duplicate()
    check_again(world.actor("owner"), proposal.case)
    world.work()
    assert state(proposal) == ("open", "fixing")


def test_a_step_added_during_verification_must_be_done_first(world):
    proposal = world.started()
    world.warehouse.remove_duplicate()
    world.report(proposal)
    conclude_cases()
    world.revise(proposal, manual(), manual("more"))
    world.work()
    assert state(proposal) == ("open", "awaiting_approval")


def test_a_fix_that_takes_effect_late_is_verified_by_the_schedule(clock, world):
    world.apply(checks=[UNIQUE | {"every": "5m"}])
    world.work()
    proposal = world.started(incident=Case.objects.get())
    assert finish(world, proposal) == ("open", "verification_failed")
    world.warehouse.remove_duplicate()
    clock.shift(timedelta(minutes=5))
    world.work()
    assert state(proposal) == ("resolved", "verified")


def test_checks_that_come_back_with_no_fix_end_it_as_recovered(world):
    world.run_check("id-unique")
    world.warehouse.remove_duplicate()
    world.run_check("id-unique")
    assert world.receipt(Case.objects.get()).payload.outcome == "recovered"


def test_withdrawing_a_proposal_does_not_make_an_incident_recover_on_its_checks(world):
    proposal = world.propose(checks=["has-rows"])
    world.work()
    submission.withdraw(world.actor("bot"), proposal)
    world.work()
    assert state(proposal) == ("open", "needs_fix")


def test_rule_9_closing_without_proof_needs_a_reason_and_says_unverified(world):
    proposal = world.propose()
    with pytest.raises(Invalid, match="reason"):
        close_unverified(world.actor("oncall"), proposal.case, "")
    close_unverified(world.actor("oncall"), proposal.case, "The source is retired.")
    world.work()
    assert state(proposal) == ("closed", "unverified")
    assert world.asked(proposal) == {}
    assert world.receipt(proposal.case).payload.outcome == "unverified"
    with pytest.raises(Conflict, match="already ended"):
        world.propose(incident=proposal.case)


def test_rule_9_checks_that_never_failed_resolve_nothing_when_nothing_was_done(world):
    proposal = world.started(hold(), manual(), approvers=["finance"], checks=["has-rows"])
    submission.withdraw(world.actor("bot"), proposal)
    check_again(world.actor("bot"), proposal.case)
    world.work()
    assert state(proposal) == ("open", "needs_fix")


def test_a_hold_is_no_fix_so_data_that_comes_back_after_a_failed_step_has_recovered(world):
    proposal = world.started(hold(), manual(), approvers=["finance", "owner"])
    world.report(proposal, "finance", "pause")
    world.report(proposal, status="failed", note="No access.")
    world.warehouse.remove_duplicate()
    check_again(world.actor("bot"), proposal.case)
    world.work()
    assert state(proposal) == ("resolved", "recovered")


def test_rule_9_pointing_the_connection_elsewhere_does_not_help(world):
    proposal = world.started()
    world.apply(connections=[{"name": "warehouse", "kind": "postgres", "url": "${STAGING_URL}"}])
    finish(world, proposal)
    (verdict,) = world.events(proposal.case, events.Verified)
    assert verdict.event.measurements[0].summary == "id has 1 duplicate in 3 rows."


def test_a_longer_timeout_is_not_a_new_definition(world):
    world.run_check("id-unique")
    world.apply(checks=[UNIQUE | {"timeout": "10m"}])
    world.warehouse.remove_duplicate()
    world.run_check("id-unique")
    assert Case.objects.get().phase == "recovered"
