"""Rule 9: a fix is verified only by a check that failed before it."""

import pytest

from approvals.cases.endings import close_unverified
from approvals.cases.planned_changes import ChangeDraft, propose_change
from approvals.execution.advancement import advance_cases
from approvals.models import Case
from approvals.verification.verification import check_again
from checks.models import CheckRun
from core.errors import Conflict, Invalid
from core.schemas import parse
from receipts import log
from receipts.proof import events, findings
from receipts.proof.encoding import NotVerified
from tests.incidents.findings import finding, report
from tests.receipts.test_verifier import check, first, forged, setting
from tests.shop import SQL_CLASS, sql
from tests.world import draft, email, hold, manual

EXTRA_ROWS = "SELECT count(*) - count(DISTINCT id) FROM shop.orders"


def own(query=EXTRA_ROWS, **more):
    return [{"name": "doubled", "asset": "shop.orders", "sql": query, "max": 0} | more]


def finish(world, proposal, key="fix"):
    world.report(proposal, key=key)
    world.work()
    return Case.objects.get(pk=proposal.case_id).phase


def sealed(case):
    return log.latest_receipt(case.log_subject)


def receipt_page(world, case):
    return world.browser("auditor").get(sealed(case).get_absolute_url()).text


def test_rule_9_a_check_that_passed_all_along_proves_nothing(world):
    proposal = world.started(checks=["has-rows"])
    assert finish(world, proposal) == "verification_failed"
    check_again(world.actor("owner"), proposal.case)
    world.work()
    assert len(world.events(proposal.case, events.Verified)) == 2
    page = world.browser("owner").get(proposal.get_absolute_url()).text
    assert "Nothing proved the fix: no check failed before it" in page
    close_unverified(world.actor("owner"), proposal.case, "It looks right.")
    world.work()
    assert world.receipt(proposal.case).payload.outcome == "unverified"
    assert "Nothing proved the fix" in receipt_page(world, proposal.case)


def test_rule_9_repairing_a_steps_own_damage_proves_nothing(world):
    steps = manual("first"), manual(after=["first"])
    proposal = world.started(*steps, checks=["has-rows"])
    world.warehouse.run("DELETE FROM shop.orders")
    world.run_check("has-rows")
    finish(world, proposal, "first")
    world.warehouse.reset()
    assert finish(world, proposal) == "verification_failed"


def test_rule_9_a_step_waits_until_its_checks_are_measured(world):
    proposal = world.propose()
    world.approve(proposal, "owner")
    advance_cases()
    assert world.step(proposal).held_up_by == "Waiting to measure id-unique before the change."
    world.work()
    assert world.steps(proposal) == {"fix": "running"}


def test_a_receipt_shows_another_tools_result_from_before_the_fix(wait, world):
    report(world, passing := finding("shop.orders", status="passed"))
    proposal = world.started(checks=["id-unique", passing.check])
    world.warehouse.remove_duplicate()
    wait(minutes=1)
    assert finish(world, proposal) == "verifying"
    wait(minutes=1)
    report(world, finding("shop.orders", status="passed"))
    history = world.receipt(proposal.case).history
    assert history.before[passing.check].started_at == passing.started_at
    assert list(history.failed_before()) == ["id-unique"]
    assert "Not run" not in receipt_page(world, proposal.case)


def test_a_planned_changes_checks_show_only_that_nothing_broke(world):
    change = parse(ChangeDraft, draft(title="Backfill", checks=["has-rows"]))
    proposal = propose_change(world.actor("bot"), change)
    world.approve(proposal, "owner")
    world.work()
    assert finish(world, proposal) == "completed"
    page = receipt_page(world, proposal.case)
    assert ("shows only that nothing it measures broke" in page, "proven" in page) == (True, False)
    file = bytes(sealed(proposal.case).file)
    with pytest.raises(NotVerified, match="no change can end so"):
        check(forged(file, setting("incident.ended", "data.outcome", "verified")))
    with pytest.raises(NotVerified, match="did not pass"):
        check(
            forged(file, setting("verification.finished", "data.measurements.0.status", "failed"))
        )


def test_rule_9_the_verifier_wants_an_earlier_failure_and_exposes_an_old_receipt_without(world):
    file = bytes(sealed(world.fixed().case).file)
    never_failed = setting("checks.measured", "data.measurements.0.status", "passed")

    def failed_afterwards(entries):
        measured, verdict = first(entries, "checks.measured"), entries[-2]
        measured["data"]["measurements"][0]["started_at"] = verdict["at"]
        entries.remove(measured)
        entries.insert(-2, measured)

    another = setting("checks.measured", "data.measurements.0.definition", "another")
    for rewrite in (never_failed, failed_afterwards, another):
        with pytest.raises(NotVerified, match=r"rule 9: .*no check had failed before"):
            check(forged(file, rewrite))

    def as_first_release(entries):
        never_failed(entries)
        for entry in entries:
            del entry["rules"]

    assert "NOTHING proved it" in findings.meaning(check(forged(file, as_first_release)))


@pytest.mark.thorough
def test_an_own_check_runs_only_once_approved_and_proves_the_fix(world):
    proposal = world.propose(checks=[], own_checks=own())
    with pytest.raises(Invalid, match="has no check"):
        check_again(world.actor("bot"), proposal.case)
    world.work()
    assert not CheckRun.objects.exists()
    assert EXTRA_ROWS in world.browser("owner").get(proposal.get_absolute_url()).text
    world.approve(proposal, "owner")
    world.work()
    assert finish(world, proposal) == "verification_failed"
    with pytest.raises(Conflict, match="cannot be changed"):
        world.revise(proposal, manual(), manual("more"), checks=[], own_checks=own(max=1))
    world.revise(proposal, manual(), checks=[], cause="Without its check.")
    world.work()
    assert world.status(proposal) == "verification_failed"
    world.warehouse.remove_duplicate()
    check_again(world.actor("owner"), proposal.case)
    world.work()
    verified = world.receipt(proposal.case)
    assert (verified.payload.outcome, verified.history.before["own:doubled"].value) == (
        "verified",
        1,
    )
    world.verify_log()

    def measured_first(entries):
        entries.remove(measured := first(entries, "checks.measured"))
        entries.insert(entries.index(first(entries, "request.decided")), measured)

    with pytest.raises(NotVerified, match=r"rule 13: .*ran before it was approved"):
        check(forged(bytes(sealed(proposal.case).file), measured_first))


def test_rule_13_the_owners_of_what_an_own_check_reads_approve_it_also_behind_a_view(world):
    world.warehouse.run(
        "CREATE TABLE shop.pay AS SELECT 7 AS salary; CREATE VIEW shop.v AS TABLE shop.pay"
    )
    peek = own("SELECT salary FROM shop.v")
    incident = world.open()
    with pytest.raises(Invalid, match=r"No asset is the table shop\.pay"):
        world.propose(incident=incident, own_checks=peek)
    pay = {"name": "shop.pay", "connection": "warehouse", "domain": "shop"}
    world.apply(assets=[pay | {"owner": email("governance")}])
    proposal = world.propose(hold(), manual(), incident=incident, own_checks=peek)
    assert world.asked(proposal) == {"pause": ["finance"], "fix": ["owner", "governance"]}
    world.approve(proposal, "owner", "finance")
    check_again(world.actor("bot"), incident)
    world.work()
    assert not CheckRun.objects.filter(name="own:doubled").exists()
    world.approve(proposal, "governance")
    world.work()
    assert CheckRun.objects.get(name="own:doubled").value == 7
    world.verify_log()


def test_rule_4_changing_an_own_check_asks_again_and_makes_its_writer_an_author(world):
    steps = manual(), manual("other", "payouts")
    proposal = world.propose(*steps, own_checks=own())
    world.approve(proposal, "owner")
    world.revise(proposal, *steps, own_checks=own(), cause="Reworded.")
    assert world.asked(proposal) == {"other": ["finance"]}
    world.revise(proposal, *steps, own_checks=own(max=5), by="owner")
    assert world.asked(proposal)["fix"] == ["lead"]
    world.verify_log()


def test_a_step_with_an_own_check_never_runs_unasked(world, shop):
    shop.set_level(3)
    shop.open_class(SQL_CLASS)
    nulls = own("SELECT count(*) - count(cents) FROM shop.prices", asset="shop.prices")
    proposal = shop.propose(sql(), checks=[], own_checks=nulls)
    shop.work()
    assert (world.asked(proposal), CheckRun.objects.count()) == ({"fix": ["owner"]}, 0)
    world.approve(proposal, "owner")
    shop.work()
    assert world.status(proposal) == "verified"


def test_an_own_check_that_errors_holds_the_step_while_it_can_still_be_corrected(world):
    proposal = world.started(checks=[], own_checks=own("SELECT sum(id) / 0 FROM shop.orders"))
    assert "own:doubled could not be measured" in world.step(proposal).held_up_by
    world.revise(proposal, checks=[], own_checks=own())
    world.approve(proposal, "owner")
    world.work()
    world.warehouse.remove_duplicate()
    assert finish(world, proposal) == "verified"


def test_a_bad_own_check_is_refused_with_its_cause(world):
    incident = world.open()
    for steps, checks, cause in [
        ([], own(max=None), "needs min, max or both"),
        ([], own("DELETE FROM shop.orders"), "exactly one SELECT"),
        ([], own("SELECT shop.salary_of(5)"), "Only built-in functions"),
        ([], own(asset="revenue"), "has no connection"),
        ([], own() * 2, "Two checks have the name"),
        ([hold()], own(), "Add that step"),
    ]:
        with pytest.raises(Invalid, match=cause):
            world.propose(*steps, incident=incident, own_checks=checks)
    assert not incident.proposals.exists()


def test_an_agent_brings_its_own_check_and_learns_its_value_only_after_approval(world, assistant):
    incident, written = world.open(), draft(checks=[], own_checks=own())
    assistant.remediate(incident=incident.pk, dry_run=True, **written)
    sent = assistant.remediate(incident=incident.pk, **written)["submitted"]
    world.work()
    assert assistant.get_proposal(proposal=sent["proposal"]["id"])["measured"]["items"] == []
    shown = assistant.http.get(f"/api/v1/proposals/{sent['proposal']['id']}").json()
    assert (shown["own_checks"][0]["sql"], CheckRun.objects.count()) == (EXTRA_ROWS, 0)
    world.approve(proposal := incident.proposals.get(), "owner")
    world.work()
    world.warehouse.remove_duplicate()
    finish(world, proposal)
    assert assistant.get_receipt(incident=incident.pk)["proved_by"] == ["own:doubled"]


def test_an_own_check_is_written_in_the_browser_and_kept_by_a_revision(world):
    incident, browser = world.open(), world.browser("oncall")
    form = {"cause": "A retry.", "step": "fix"} | {f"fix.{k}": v for k, v in manual().items()}
    form |= {f"own:0.{name}": value for name, value in own()[0].items()}
    url = f"/incidents/{incident.pk}/propose/"
    refused = browser.post(url, form | {"own:0.max": ""})
    assert (refused.status_code, EXTRA_ROWS in refused.text) == (422, True)
    assert browser.post(url, form).status_code == 302
    proposal = incident.proposals.get()
    digest, url = world.step(proposal).digest, f"/proposals/{proposal.pk}/revise/"
    assert 'name="own:0.max" value="0.0"' in browser.get(url).text
    browser.post(url, form | {"own:0.max": "0.0", "cause": "Two retries."})
    assert (proposal.latest_revision().number, world.step(proposal).digest) == (2, digest)
