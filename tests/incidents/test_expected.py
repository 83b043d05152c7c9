"""Expected: an owner accepts the data as it is."""

from datetime import timedelta

import pytest
from django.utils import timezone

from catalog.selectors import asset_by_name
from core.errors import Conflict, Forbidden
from incidents.expected import mark_expected
from incidents.models import Incident
from receipts import log
from receipts.proof import events
from receipts.proof.encoding import NotVerified
from tests.checks.test_series import history, push, usual
from tests.incidents.findings import finding, report
from tests.integrations.test_slack import buttons
from tests.receipts.test_verifier import check, forged
from tests.world import manual, member

DAY = timedelta(days=1)


def daily(world, value_of):
    world.apply(metrics=[{"name": "orders", "asset": "revenue"}])
    now = timezone.now()
    push(world, *({"at": now - DAY * n, "value": value_of(21 - n)} for n in range(21, 0, -1)))


def alarm(world, value):
    assert push(world, {"value": value}).status == "failed"
    return Incident.objects.latest("pk")


def next_day(clock, world, value):
    clock.shift(DAY)
    return push(world, {"value": value}).status


@pytest.fixture
def doubled(clock, world):
    daily(world, lambda day: 1000 + day * 37 % 50)
    return alarm(world, 2040)


def test_one_click_accepts_the_new_level_and_the_receipt_claims_no_proof(clock, world, doubled):
    here, analyst = doubled.get_absolute_url(), world.browser("analyst")
    assert 'value="expected"' in analyst.get(here).text
    assert 'value="expected"' not in world.browser("oncall").get(here).text
    assert analyst.post(here, {"action": "expected"}).status_code == 302
    assert [next_day(clock, world, 2040 + day % 3 * 9) for day in range(9)] == ["passed"] * 9
    incident = Incident.objects.get()
    assert (incident.status, incident.phase) == ("closed", "expected")
    assert world.receipt(incident).payload.outcome == "expected"
    page = analyst.get(log.latest_receipt(incident.log_subject).get_absolute_url()).text
    assert "Nothing was fixed" in page
    logged = log.history(asset_by_name("revenue").log_subject).last(events.NormalAccepted)
    assert (logged.event.check, logged.entry.actor.name) == ("orders", "Analyst")


def test_only_the_accepted_level_passes(clock, world, doubled):
    mark_expected(world.actor("analyst"), doubled)
    assert next_day(clock, world, 9000) == "failed"


def test_an_expected_spike_does_not_excuse_the_next(clock, world, doubled):
    mark_expected(world.actor("analyst"), doubled)
    assert [next_day(clock, world, v) for v in (1010, 1020, 2040)] == ["passed", "passed", "failed"]


@pytest.mark.thorough
def test_a_new_level_keeps_the_daily_pattern(clock, world):
    world.apply(metrics=[{"name": "orders", "asset": "revenue"}])
    push(world, *history(14))
    mark_expected(world.actor("analyst"), alarm(world, 3 * usual(timezone.now())))
    for _ in range(6):
        clock.shift(timedelta(hours=3))
        assert push(world, {"value": 3 * usual(timezone.now())}).status == "passed"


def test_a_stop_can_be_expected(clock, world):
    daily(world, lambda day: 100)
    mark_expected(world.actor("analyst"), alarm(world, 0))
    assert [next_day(clock, world, 0) for _ in range(5)] == ["passed"] * 5


@pytest.mark.thorough
def test_a_total_grows_on_from_an_expected_jump(clock, world):
    daily(world, lambda day: 5000 + 100 * day + day % 3)
    mark_expected(world.actor("analyst"), alarm(world, 50_000))
    grown = [next_day(clock, world, 50_000 + 100 * day) for day in range(1, 8)]
    assert grown == ["passed"] * 7
    assert next_day(clock, world, 50_700) == "failed"


def test_new_columns_can_be_expected(world):
    world.apply(checks=[{"name": "columns", "asset": "shop.orders", "kind": "schema"}])
    world.run_check("columns")
    world.warehouse.run("ALTER TABLE shop.orders DROP COLUMN email")
    world.run_check("columns")
    mark_expected(world.actor("owner"), Incident.objects.get())
    world.run_check("columns")
    assert Incident.objects.get().phase == "expected"


@pytest.mark.parametrize("who", ["oncall", "admin", "auditor", "owners-bot"])
def test_rule_1_only_an_owner_in_person_calls_it_expected(world, doubled, who):
    with pytest.raises(Forbidden):
        mark_expected(world.actor(who), doubled)
    assert Incident.objects.get().is_open


def test_a_written_rule_has_no_normal_to_accept(world, doubled):
    report(world, finding("payouts"))
    with pytest.raises(Conflict, match="“id is sound” did not fail against a learned normal"):
        mark_expected(world.actor("analyst"), doubled)


def test_a_failure_that_was_not_shown_is_not_accepted(world, doubled):
    with pytest.raises(Conflict, match="has changed since"):
        mark_expected(world.actor("analyst"), doubled, shown="0" * 16)


@pytest.mark.thorough
def test_it_ends_a_waiting_proposal_but_no_fix_that_has_begun(clock, world, doubled):
    waiting = world.propose(manual(asset="revenue"), incident=doubled, checks=[])
    mark_expected(world.actor("analyst"), doubled)
    assert (world.status(waiting), world.requests(waiting)) == ("closed", [])
    clock.shift(DAY)
    again = alarm(world, 9000)
    world.started(manual(asset="revenue"), approvers=["analyst"], incident=again, checks=[])
    with pytest.raises(Conflict, match="A fix has begun"):
        mark_expected(world.actor("analyst"), again)


def test_rule_9_another_open_incident_is_still_held_to_the_old_level(clock, world, doubled):
    world.propose(manual(), incident=world.open(), checks=["orders"])
    clock.shift(timedelta(minutes=1))
    mark_expected(world.actor("analyst"), doubled)
    assert next_day(clock, world, 2040) == "failed"


def test_an_owner_presses_expected_in_slack(clock, world, slack, text):
    world.apply(domains=[{"name": "shop", "channel": "#shop"}])
    daily(world, lambda day: 100)
    incident = alarm(world, 300)
    thread = slack.conversation("#shop")[0]
    slack.click(member("oncall"), thread, "expected")
    assert Incident.objects.get().is_open
    slack.click(member("analyst"), thread, "expected")
    world.work()
    assert world.events(incident, events.IncidentEnded)[0].entry.actor.via == "slack"
    assert "expected" not in buttons(slack.conversation("#shop")[0])
    assert "accepted the data as the new normal" in text(slack.conversation("#shop")[-1])


def test_the_verifier_refuses_a_forged_expected_ending(world, doubled):
    mark_expected(world.actor("analyst"), doubled)
    world.work()
    file = bytes(log.latest_receipt(doubled.log_subject).file)

    def data(entries, name):
        return next(each["data"] for each in entries if each["event"] == name)

    forgeries = {
        "no owner said so": lambda log: data(log, "incident.expected").update(eligible=[]),
        "no person said so": lambda log: log[-1]["actor"].update(kind="agent"),
        "no normal": lambda log: data(log, "incident.signal")["definition"]["rule"].update(max=5),
    }
    for reason, rewrite in forgeries.items():
        with pytest.raises(NotVerified, match=reason):
            check(forged(file, rewrite))
