"""Access requests, backfills and emergencies: the same approvals and receipts, and no incident."""

import pytest

from approvals.cases.endings import close_unverified
from approvals.cases.planned_changes import (
    ChangeDraft,
    EmergencyDraft,
    propose_change,
    record_emergency,
)
from approvals.cases.undos import UndoDraft, propose_undo
from approvals.execution import step_runs, stop
from approvals.models import Proposal
from approvals.proposals import submission
from approvals.verification.verification import check_again
from catalog.selectors import job_by_name
from core.errors import Conflict, Forbidden, Invalid
from core.schemas import parse
from incidents.selectors import incidents
from receipts import log
from tests.shop import MEND, grant, job, sql
from tests.spellbook.test_every_route import bearer
from tests.world import draft, manual


def change(world, *steps, checks=(), by="analyst"):
    written = draft(*steps, title="Planned", checks=list(checks))
    return propose_change(world.actor(by), parse(ChangeDraft, written))


def granted(world):
    proposal = change(world, grant())
    world.approve(proposal, "owner")
    world.work()
    return proposal


def emergency(world, by="owner", **more):
    given = {"title": "Filled prices", "asset": "shop.prices", "done": MEND, "reason": "Payroll."}
    return record_emergency(world.actor(by), EmergencyDraft(**given | more))


def receipt_page(world, proposal):
    receipt = log.latest_receipt(proposal.case.log_subject)
    return world.browser("auditor").get(receipt.get_absolute_url()).text


def test_access_is_previewed_approved_and_revoked_on_time_even_under_the_stop(
    wait, world, shop, pagerduty
):
    form = {"asset": "shop.prices", "role": "shop_guest", "lasts": "1h", "privileges": "select"}
    reply = world.browser("analyst").post("/changes/access/", form | {"cause": "A question."})
    assert "SELECT on shop.prices" in world.browser("owner").get(reply.url).text
    proposal = Proposal.objects.get()
    assert not shop.guest_can_read()
    world.approve(proposal, "owner")
    wait(minutes=59)
    assert shop.guest_can_read()
    assert "Revoke now" in world.browser("owner").get("/changes/").text
    stop.pull(world.actor("oncall"), "Careful.")
    wait(minutes=1)
    world.work()
    assert not shop.guest_can_read()
    receipt = world.receipt(proposal.case)
    assert (receipt.payload.kind, receipt.payload.outcome) == ("change", "completed")
    assert receipt.history.started_steps()[0].revoked
    assert "Revoked" in receipt_page(world, proposal)
    assert (list(incidents()), list(pagerduty.calls)) == ([], [])
    assert bearer(world.token()).get("/api/v1/incidents").json()["items"] == []


def test_a_refused_access_request_keeps_what_was_typed(world, shop):
    form = {"asset": "shop.prices", "role": "nobody_here", "lasts": "1h", "privileges": "select"}
    reply = world.browser("analyst").post("/changes/access/", form | {"cause": "A question."})
    assert (reply.status_code, Proposal.objects.count()) == (422, 0)
    assert "dry run failed" in reply.text
    assert "A question." in reply.text


def test_access_is_time_boxed(world, shop):
    with pytest.raises(Invalid, match="at most 90d"):
        change(world, grant(lasts="91d"))


@pytest.mark.parametrize("how", ["button", "undo", "withdraw"])
def test_ending_access_early_needs_no_approval(world, shop, how):
    proposal = granted(world)
    if how == "button":
        form = {"action": "revoke", "step": world.step(proposal).pk}
        world.browser("oncall").post(proposal.get_absolute_url(), form)
    elif how == "undo":
        assert propose_undo(world.actor("bot"), proposal, UndoDraft()) == proposal
    else:
        submission.withdraw(world.actor("analyst"), proposal)
    world.work()
    assert not shop.guest_can_read()


def test_an_overdue_revocation_pages_until_it_is_confirmed(
    wait, world, shop, pagerduty, monkeypatch
):
    proposal = granted(world)
    with monkeypatch.context() as patch:
        patch.delenv("WAREHOUSE_WRITE_URL")
        wait(hours=1)
        assert not pagerduty.calls
        wait(minutes=3)
    assert "overdue" in pagerduty.calls[0].data["payload"]["summary"]
    error = world.step(proposal).grant.error
    assert "WAREHOUSE_WRITE_URL" in error
    wait(minutes=1)
    assert not shop.guest_can_read()
    (page,) = pagerduty.incidents
    assert [event["event_action"] for event in page["events"]] == ["trigger", "resolve"]


def test_a_backfill_is_completed_by_its_checks_and_pages_nobody_when_it_stalls(
    wait, world, shop, pagerduty
):
    reply = bearer(world.token()).post(
        "/api/v1/planned-changes",
        draft(job(), title="Backfill", checks=["priced"]),
        "application/json",
    )
    proposal = Proposal.objects.get(pk=reply.json()["id"])
    for _ in range(3):
        wait(minutes=30)
    assert (world.status(proposal), list(pagerduty.calls)) == ("stalled", [])
    world.browser("oncall").post(proposal.get_absolute_url(), {"action": "ask_again"})
    world.approve(proposal, "owner")
    shop.work()
    assert world.receipt(proposal.case).payload.outcome == "completed"


def test_a_failing_check_opens_an_incident_though_a_change_names_it(world, shop):
    planned = change(world, sql(), checks=["priced"])
    world.run_check("priced")
    assert incidents().get() != planned.case


def test_a_change_whose_step_failed_is_never_called_completed(world, shop):
    shop.failing.add("reprice")
    proposal = change(world, job())
    world.approve(proposal, "owner")
    shop.work()
    with pytest.raises(Conflict, match="never runs twice"):
        world.revise(proposal, job(), by="analyst", checks=[])
    world.work()
    assert world.status(proposal) == "failed"


def test_the_form_writes_a_planned_change_with_a_jobs_parameters(world, shop):
    analyst, publish = world.browser("analyst"), job_by_name("publish").pk
    form = {"title": "Send", "cause": "Late.", "step": "a", "a.kind": "job", "a.title": "Send"}
    form |= {"a.job": "publish", "action": "submit"}
    assert "Is required: a date" in analyst.post("/changes/new/", form).text
    assert (
        analyst.post("/changes/new/", form | {f"a.{publish}.day": "2027-03-01"}).status_code == 302
    )
    assert (
        world.step(Proposal.objects.get(), "a").content.work["parameters"]
        == '{"day": "2027-03-01"}'
    )


@pytest.mark.parametrize(("decision", "outcome"), [("approve", "reviewed"), ("deny", "disputed")])
def test_an_emergency_runs_nothing_and_a_second_person_reviews_it(
    world, shop, slack, pagerduty, text, decision, outcome
):
    proposal = emergency(world)
    world.work()
    assert world.asked(proposal) == {"done": ["lead"]}
    assert "done by hand, without approval" in text(slack.to("lead")[-1])
    assert "not approved beforehand" in world.browser("lead").get(proposal.get_absolute_url()).text
    getattr(world, decision)(proposal, "lead")
    world.work()
    receipt = world.receipt(proposal.case)
    assert (receipt.payload.outcome, receipt.history.started_steps()) == (outcome, [])
    assert "Done by hand, and not approved beforehand" in receipt_page(world, proposal)
    assert (shop.prices(), list(pagerduty.calls)) == ([100, None, None], [])


def test_nobody_gets_out_of_an_emergencys_review(world, shop):
    proposal = emergency(world)
    with pytest.raises(Forbidden):
        emergency(world, by="bot")
    with pytest.raises(Forbidden, match="cannot be withdrawn"):
        submission.withdraw(world.actor("admin"), proposal)
    with pytest.raises(Conflict, match="cannot be closed"):
        close_unverified(world.actor("owner"), proposal.case, "Never mind.")
    with pytest.raises(Conflict, match="cannot be changed"):
        world.revise(proposal, by="owner")


def test_an_emergency_is_recorded_even_where_nobody_can_review_it(world, shop):
    world.apply(domains=[{"name": "shop", "escalate_to": []}])
    assert world.status(emergency(world)) == "stalled"


def test_an_incident_fixed_by_hand_says_so_in_its_receipt(world, shop):
    world.run_check("priced")
    incident = incidents().get()
    world.warehouse.run(MEND)
    form = {"title": "Filled", "asset": "shop.prices", "done": MEND, "reason": "Payroll."}
    world.browser("owner").post("/changes/emergency/", form | {"incident": incident.pk})
    world.run_check("priced")
    receipt = log.latest_receipt(incident.log_subject)
    assert receipt.outcome == "verified"
    assert (
        "Not approved beforehand" in world.browser("auditor").get(receipt.get_absolute_url()).text
    )


def test_a_step_that_ends_after_another_failed_does_not_make_up_for_it(world, shop):
    steps = [manual("broken"), manual("beside")]
    proposal = change(world, *steps)
    world.approve(proposal, "owner")
    world.work()
    world.report(proposal, key="broken", status="failed", note="It broke.")
    world.report(proposal, key="beside")
    world.revise(proposal, *steps, by="analyst", checks=["has-rows"])
    world.work()
    assert world.status(proposal) == "failed"
    world.revise(proposal, *steps, sql("instead"), by="analyst", checks=[])
    world.approve(proposal, "owner")
    world.work()
    assert world.receipt(proposal.case).payload.outcome == "completed"


def test_checking_early_does_not_end_a_change_whose_access_is_live(world, shop):
    proposal = change(world, grant(), checks=["has-rows"])
    world.approve(proposal, "owner")
    step_runs.work_on_one()
    check_again(world.actor("analyst"), proposal.case)
    world.work()
    assert (shop.guest_can_read(), world.status(proposal)) == (True, "running")
