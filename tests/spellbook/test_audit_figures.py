"""Figures and rows that must stay true whatever happens later."""

import csv
import io
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from approvals.cases.endings import close_unverified
from approvals.cases.planned_changes import EmergencyDraft, record_emergency
from approvals.execution.track_record import class_records
from approvals.verification.verification import check_again
from catalog.selectors import domain_by_name
from incidents.manual_merge import merge
from incidents.response_times import response_times_by_domain
from receipts import log
from receipts.proof import events
from tests.shop import SQL_CLASS, grant, job, sql
from tests.world import hold, manual


def table(world, **query):
    """The CSV's rows, which must be as many as the page's."""
    auditor = world.browser("auditor")
    file = b"".join(auditor.get("/audit/changes.csv", query).streaming_content)
    rows = list(csv.DictReader(io.StringIO(file.decode("utf-8-sig"))))
    assert len(auditor.get("/audit/changes/", query).context["page"].rows) == len(rows)
    return rows


def emergency(world, title="By hand", **more):
    given = EmergencyDraft(title=title, asset="shop.orders", done="Did.", reason="Pay.", **more)
    return record_emergency(world.actor("owner"), given)


def test_an_emergency_is_in_the_period_when_it_happened_and_is_marked_if_late(clock, world):
    emergency(world, "Late", happened_at="2027-02-21T01:00:00+02:00")
    emergency(world, "Prompt", happened_at="2027-03-01T00:10:00Z")
    (late,) = table(world, since="2027-02-01", until="2027-02-20")
    assert [late[name] for name in ("started_at", "recorded_at", "exceptions")] == [
        "2027-02-20T23:00:00Z",
        "2027-03-01T05:30:00Z",
        "emergency; late",
    ]
    (prompt,) = table(world, since="2027-02-21")
    assert (prompt["step"], prompt["exceptions"]) == ("Prompt", "emergency")
    assert table(world, exception="late") == [late]
    page = world.browser("auditor").get("/audit/changes/?until=2027-02-20").text
    assert "Recorded 2027-03-01 05:30:00 UTC" in page


@pytest.mark.thorough
def test_rows_hold_an_objection_and_a_grants_terms_and_are_filtered_by_exception(world, shop):
    world.deny(emergency(world), "lead", "It could have waited.")
    shop.carried_out(grant(privileges=["select", "update"]), checks=[])
    shop.set_level(3)
    shop.open_class(SQL_CLASS)
    shop.propose(sql())
    shop.work()
    overrun = shop.carried_out(
        job("first"), job("second", "rebuild"), approvers=["owner", "analyst"], checks=[]
    )
    step = world.step(overrun, "second")
    report = events.RunReported(step=step.pk, title=step.title, note="It wrote more.", outputs=[])
    with transaction.atomic():
        log.append(overrun.case.log_subject, world.actor("oncall").frozen(), report)
    close_unverified(world.actor("oncall"), world.open(), "Noise.")

    disputed, granted, *_ = rows = table(world)
    assert (disputed["objected_by"], disputed["objection"]) == (
        "Lead (lead@example.com)",
        "It could have waited.",
    )
    assert [granted[name] for name in ("granted_to", "privileges", "lasts")] == [
        "shop_guest",
        "select, update",
        "1h",
    ]
    page = world.browser("auditor").get("/audit/changes/").text
    assert "Lead objected: It could have waited." in page
    assert "It gives shop_guest select, update on shop.prices for 1h." in page
    for name in ("emergency", "unasked", "unapproved", "unverified"):
        (only,) = table(world, exception=name)
        assert only["exceptions"] == name
    assert table(world, exception="any") == [row for row in rows if row["exceptions"]]
    assert world.browser("auditor").get("/audit/changes.csv?exception=odd").status_code == 422


def test_time_to_approve_counts_no_denial_even_if_a_step_starts_after_it(clock, world, shop):
    since = timezone.now()
    denied = shop.propose(manual(asset="shop.prices"))
    clock.shift(timedelta(minutes=9))
    world.deny(denied, "owner")
    shop.set_level(3)
    shop.open_class(SQL_CLASS)
    world.revise(denied, sql(), checks=["priced"])
    shop.work()
    assert world.status(denied) == "verified"
    held = world.started(hold(), manual(), approvers=["finance"])
    clock.shift(timedelta(minutes=1))
    world.deny(held, "owner")
    close_unverified(world.actor("oncall"), held.case, "Giving up.")
    (figures,) = response_times_by_domain(since)
    assert (figures.incidents, figures.times["approve"]) == (2, None)


def test_moving_an_asset_to_another_domain_changes_no_past_figure(clock, world):
    since = timezone.now()
    world.fixed()
    before = response_times_by_domain(since)
    world.apply(domains=[{"name": "sales"}], assets=[{"name": "shop.orders", "domain": "sales"}])
    world.work()
    assert response_times_by_domain(since) == before
    world.open()
    assert [each.incidents for each in response_times_by_domain(since)] == [1, 1]


def test_a_class_counts_a_failure_at_once_and_only_once(world, shop):
    def record():
        found = {each.name: each for each in class_records(domain_by_name("shop"))}["job:reprice"]
        return found.runs, found.failed, found.not_verified

    shop.failing.add("reprice")
    proposal = shop.carried_out(job())
    assert record() == (1, 1, 0)
    check_again(world.actor("oncall"), proposal.case)
    world.work()
    assert world.events(proposal.case, events.Verified)
    close_unverified(world.actor("oncall"), proposal.case, "Giving up.")
    assert record() == (1, 1, 0)


def test_receipts_and_audit_agree_on_what_is_unverified(world):
    since, kept, merged = timezone.now(), world.open(), world.open("loader")
    merge(world.actor("oncall"), merged, kept)
    close_unverified(world.actor("oncall"), kept, "Noise.")
    world.work()
    auditor = world.browser("auditor")
    for outcome, incident in (("unverified", kept), ("merged", merged)):
        page = auditor.get("/receipts/", {"outcome": outcome})
        assert [each.subject_id for each in page.context["page"].rows] == [incident.pk]
        assert f">{outcome.capitalize()}</span>" in page.text
    assert [each.unverified for each in response_times_by_domain(since)] == [1]
    assert [row["incident"] for row in table(world, exception="unverified")] == [str(kept)]


def test_a_past_approval_still_reads_as_one_after_a_revision(world):
    proposal = world.propose(manual(asset="revenue"))
    world.approve(proposal, "analyst")
    world.revise(proposal, manual(asset="revenue", instructions="Otherwise."))
    approver, teammate = (
        world.browser(r).get("/?view=answered").text for r in ("analyst", "engineer")
    )
    assert (">Approved<" in approver, "No longer counts" in approver) == (True, True)
    assert ">Withdrawn<" not in approver
    assert (">Approved<" in teammate, ">Withdrawn<" in teammate) == (False, True)
