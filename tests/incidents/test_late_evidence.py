"""What an incident is told after it has opened: changes, and other people's symptoms."""

from datetime import timedelta

import pytest
from django.utils import timezone

from accounts.actors import COMMAND
from approvals.cases.endings import close_unverified
from catalog.changes import record_change
from catalog.specs import ChangeSpec
from incidents.actions import IncidentDraft
from incidents.alerting.symptom_reports import open_or_join
from incidents.manual_merge import merge
from incidents.models import Incident
from incidents.selectors import open_incidents
from receipts import log, timeline
from receipts.proof import events
from spellbook import imports
from tests.imports import samples
from tests.incidents.findings import finding, report
from tests.spellbook.polls import POLL, poll_address


def causes():
    history = log.history(Incident.objects.get().log_subject)
    return [cause.title for cause in history.last(events.Diagnosed).event.causes]


@pytest.mark.parametrize("has_proposal", [False, True])
@pytest.mark.thorough
def test_a_change_after_the_alarm_reaches_the_open_page(clock, world, wait, has_proposal):
    world.run_check("id-unique")
    incident, owner = Incident.objects.get(), world.browser("owner")
    if has_proposal:
        world.propose(incident=incident)
    wait(minutes=20)
    poll = poll_address(owner.get(incident.get_absolute_url()))
    record_change(world.actor("bot"), ChangeSpec(asset="loader", summary="It now retries."))
    page = owner.get(poll, headers=POLL).text
    assert "It now retries." in page
    assert "Dated after the alarm" in page


@pytest.mark.parametrize("was_unchanged_after_the_alarm", [False, True])
@pytest.mark.thorough
def test_a_rename_in_a_later_catalog_is_weighed_unless_it_is_known_to_be_later(
    clock, world, wait, was_unchanged_after_the_alarm
):
    def import_catalog(**columns):
        catalog = samples.catalog(**columns)
        catalog["metadata"]["generated_at"] = timezone.now().isoformat()
        imports.from_dbt(COMMAND, samples.read(samples.manifest(), catalog))
        wait(hours=1)

    import_catalog(id="int", amount="int")
    report(world, finding("db.mart.orders", column="amount"))
    wait(hours=1)
    if was_unchanged_after_the_alarm:
        import_catalog(id="int", amount="int")
    import_catalog(id="int", amounts="int")
    renamed = "app.raw: The column amount was probably renamed to amounts."
    assert causes() == ([] if was_unchanged_after_the_alarm else [renamed])


def test_a_cause_that_only_gains_evidence_is_told_once(world, slack):
    world.apply(domains=[{"name": "shop", "channel": "#shop"}])
    report(world, finding("revenue", status="passed", at=timezone.now() - timedelta(hours=1)))
    dropped = {"summary": "id was dropped.", "kind": "column_removed", "columns": ["id"]}
    record_change(world.actor("bot"), ChangeSpec(asset="shop.orders", **dropped))
    report(world, finding("revenue"))
    record_change(
        world.actor("bot"),
        ChangeSpec(
            asset="revenue",
            summary="A tidy-up.",
            happened_at=timezone.now() - timedelta(minutes=30),
        ),
    )
    world.work()
    history = log.history(Incident.objects.get().log_subject)
    assert len(history.all(events.Diagnosed)) == 2
    shown = [line.text for line in timeline.lines(history.logged) if line.is_key]
    for said in (shown, [message["text"] for message in slack.conversation("#shop")]):
        assert said.count("Spellbook found a likely cause") == 1


def join(world, asset):
    draft = IncidentDraft(title="Too high", asset=asset, description="By a tenth.", severity="low")
    incident, is_new = open_or_join(world.actor("bot"), draft, [])
    assert not is_new
    return incident


def verify(world, incident, meanwhile=list, **more):
    proposal = world.started(incident=incident, **more)
    world.warehouse.remove_duplicate()
    world.report(proposal)
    meanwhile()
    world.work()
    assert world.receipt(incident).payload.outcome == "verified"


@pytest.mark.thorough
def test_a_joined_report_outlives_a_fix_that_measured_nothing_on_its_asset(world):
    world.run_check("id-unique")
    join(world, "shop.orders")
    upstream = join(world, "payouts")
    verify(world, upstream)
    (own,) = open_incidents()
    assert (own.asset.name, own.title, own.severity) == ("payouts", "Too high", "low")
    assert own.description == (
        f"bot (agent) reported this on {upstream}, which ended with nothing to show it mended.\n"
        "By a tenth."
    )
    close_unverified(world.actor("finance"), own, "It is right after all.")
    world.work()
    assert not open_incidents().exists()


@pytest.mark.thorough
def test_a_joined_report_ends_with_a_fix_that_a_check_on_its_asset_proves(world):
    world.run_check("id-unique")
    incident = join(world, "payouts")
    report(world, finding("payouts"))
    verify(world, incident, lambda: report(world, finding("payouts", status="passed")))
    assert not open_incidents().exists()


def test_a_joined_report_survives_a_merge_and_a_closing(world):
    world.run_check("id-unique")
    first, other = join(world, "payouts"), world.open("loader")
    merge(world.actor("oncall"), first, other)
    assert list(open_incidents()) == [other]
    close_unverified(world.actor("oncall"), other, "Noise.")
    assert [each.asset.name for each in open_incidents()] == ["payouts"]
