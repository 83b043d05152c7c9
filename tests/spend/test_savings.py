"""Savings on PostgreSQL, from weeks of reported builds. A second costs 1.00."""

from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.models import Proposal
from approvals.proposals import submission
from approvals.proposals.drafts import ProposalDraft
from catalog.commits.models import DbtProject
from catalog.models import Asset
from checks.monitors import history, scanning
from checks.monitors.selectors import monitor_of
from checks.selectors import freeze
from core.periods import midnight
from core.schemas import parse
from receipts import log
from receipts.proof import events, findings
from receipts.proof.encoding import NotVerified
from spend.models import DbtTiming, Ledger, Saving, StatementCounters
from tests.receipts.test_verifier import check, first, forged
from tests.repositories import Checkout
from tests.spend.project import (
    DAILY,
    OLD,
    ORDERS,
    UNIQUE,
    Project,
    comment,
    days_ago,
    price_postgres,
    spend,
)
from tests.world import email


def built(seconds, days, times=1):
    """As if dbt had reported a run so many times on each of those days before today."""
    today = midnight(timezone.now().date())
    assets = {key: Asset.objects.get(definitions__key=key) for key in seconds}
    starts = [today - timedelta(days=day, hours=-hour) for day in days for hour in range(times)]
    DbtTiming.objects.bulk_create(
        DbtTiming(
            asset=assets[key],
            node=key,
            started_at=at,
            ended_at=at,
            seconds=took,
            has_failed=False,
            recorded_at=timezone.now(),
        )
        for at in starts
        for key, took in seconds.items()
    )


def look():
    Ledger.objects.update(reviewed_on=None)
    spend()
    return {(each.kind, each.asset.name) for each in Saving.objects.all()}


@pytest.fixture
def project(clock, world, statements):
    """Built daily for 36 days. In those, pg_stat_statements has seen only a build of one model."""
    made = Project(world)
    price_postgres(world)
    made.report({UNIQUE: 0.01})
    built({ORDERS: 1, DAILY: 1, OLD: 5}, range(1, 37))
    spend()
    for node in (DAILY, OLD):
        statements(f"{comment(node)} CREATE TEMP TABLE {node.split('.')[-1]} ()")
    assert look() == set(), "The history of queries is too short to say that nothing reads it."
    StatementCounters.objects.update(complete_since=days_ago(36))
    return made


def test_a_model_that_nothing_reads_is_proposed_and_a_week_of_spend_verifies_it(
    project, world, clock
):
    assert look() == {("unused", "mart.old_report")}
    proposal = Proposal.objects.get()
    assert (proposal.case.kind, world.asked(proposal)) == ("change", {"save": ["owner"]})
    assert "saving is 150.00 USD a month" in proposal.latest_revision().draft["evidence"][0]
    assert "build it" in world.step(proposal, "save").content.undo.text
    world.approve(proposal, "owner")
    world.work()
    world.report(proposal, key="save")
    project.report({UNIQUE: 0.01})
    for days, status in ((7, "verifying"), (1, "verification_failed")):
        clock.shift(timedelta(days=days))
        world.work()
        assert world.status(proposal) == status, "dbt has merely stopped reporting."
    built({ORDERS: 1, DAILY: 1}, range(1, 8))
    project.report({UNIQUE: 0.01})
    spend()
    world.work()
    assert world.status(proposal) == world.receipt(proposal.case).payload.outcome == "verified"
    assert "was measured under it" in findings.meaning(world.receipt(proposal.case))
    page = world.browser("owner").get(proposal.get_absolute_url()).text
    assert "The saving is verified.</b> It cost 0.00 USD a day, down from 5.00 USD" in page
    verified = world.receipt(proposal.case).history.last(events.Verified).event
    results = {each.check.partition(":")[0]: each.summary for each in verified.measurements}
    assert results["cost"].endswith("saves 150.00 USD a month. The estimate was 150.00 USD.")
    assert UNIQUE in results
    receipt = log.latest_receipt(proposal.case.log_subject)
    assert "The saving was measured" in world.browser("owner").get(f"/receipts/{receipt.pk}/").text
    assert look() == {("unused", "mart.old_report")}, "It is not drafted a second time."

    def failed(entries):
        last = first(entries[::-1], "verification.finished")
        last["data"]["measurements"][0]["status"] = "failed"

    with pytest.raises(NotVerified, match="did not pass"):
        check(forged(bytes(receipt.file), failed))


def test_a_saving_that_saves_nothing_stays_open_even_if_a_revision_leaves_out_its_check(
    project, world, clock
):
    look()
    proposal = Proposal.objects.get()
    written = parse(ProposalDraft, Saving.objects.get().draft | {"checks": []})
    submission.revise(world.actor("analyst"), proposal, written)
    world.approve(proposal, "owner")
    world.work()
    world.report(proposal, key="save")
    clock.shift(timedelta(days=8))
    built({ORDERS: 1, DAILY: 1, OLD: 5}, range(1, 8))
    project.report({UNIQUE: 0.01})
    spend()
    world.work()
    assert world.status(proposal) == "verification_failed"
    assert Proposal.objects.get().case.is_open


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_the_diff_disables_the_model_and_its_undo_restores_it(project, world, tmp_path, ending):
    path, code = "dbt/models/old_report.sql", f"select 1 as id{ending}from t"
    checkout = Checkout(tmp_path / "repository", {path: code, "dbt/dbt_project.yml": "name: shop"})
    DbtProject.objects.update_or_create(
        origin="dbt:shop", defaults={"folder": str(checkout.root / "dbt")}
    )
    look()
    assert Saving.objects.get().reason == ""
    content = world.step(Proposal.objects.get(), "save").content
    checkout.git("apply", "-", given=content.work["diff"])
    assert checkout.read(path) == "{{ config(enabled=false) }}" + ending + code
    checkout.git("apply", "-", given=content.undo.text)
    assert checkout.read(path) == code


@pytest.mark.parametrize("reader", ["query", "view", "dashboard"])
def test_a_model_that_something_reads_is_left_alone(project, world, statements, reader):
    if reader == "query":
        statements("SELECT 1 FROM (SELECT) other, old_report")
    elif reader == "view":
        world.warehouse.run("CREATE TABLE shop.old_report (id int)")
        world.warehouse.run("CREATE VIEW shop.other AS TABLE shop.old_report")
    else:
        world.apply(assets=[{"name": "board", "kind": "dashboard", "reads": ["mart.old_report"]}])
    assert look() == set()


def test_below_l2_a_person_proposes_it_from_the_page(project, world, during_set_up):
    world.apply(domains=[{"name": "shop", "autonomy": "L1"}])
    look()
    saving, analyst = Saving.objects.get(), world.browser("analyst")
    assert not Proposal.objects.exists()
    assert "where only people propose" in analyst.get("/spend/").text
    assert world.browser("auditor").post("/spend/", {"saving": saving.pk}).status_code == 403
    reply = analyst.post("/spend/", {"saving": saving.pk})
    proposal = Proposal.objects.get()
    assert reply.url == proposal.get_absolute_url()
    assert {each.email for each in proposal.writers()} == {email("analyst")}
    assert world.browser("lead").post("/spend/", {"saving": saving.pk}).status_code == 409


@pytest.mark.thorough
def test_a_model_that_is_built_far_more_often_than_its_source_changes(clock, world):
    project = Project(world)
    price_postgres(world, monitors="on")
    built({ORDERS: 2}, range(1, 16), times=12)
    source = Asset.objects.get(name="shop.orders")
    scanning.scan([source])
    assert look() == set(), "Nobody has watched its source for long enough."
    definition = freeze(monitor_of(source).listed_check)
    passes = {days_ago(days).date().isoformat(): 4 for days in range(17)}

    def seen_changing(every_hours):
        arrivals = [days_ago(0, hours=n).timestamp() for n in range(14 * 24, 6, -every_hours)]
        learned = history.load(definition)
        cadence = learned.cadence.model_copy(update={"arrivals": arrivals})
        history.save(definition, learned.model_copy(update={"cadence": cadence, "passes": passes}))

    seen_changing(every_hours=6)
    assert look() == set()
    seen_changing(every_hours=24)
    project.code[ORDERS] = "select current_date as id"
    project.report(manifest=True)
    assert look() == set(), "Each build may give another result."
    project.code[ORDERS] = "select 1 as id"
    project.report(manifest=True)
    assert look() == {("too_often", "mart.orders")}
    saving = Saving.objects.get()
    assert (saving.title, round(saving.spec.estimate)) == ("Build mart.orders once a day", 660)
    assert saving.case.proposals.get().steps.get().content.undo.kind == "instructions"
