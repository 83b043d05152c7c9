"""One problem wakes someone once, one request has one card, and neither waits for another."""

import pytest

from approvals.requests import delegation
from demo.fakes.server import Reply
from incidents.manual_merge import merge
from incidents.models import Incident
from tests.incidents.findings import finding, report
from tests.world import manual, member


def statuses(pagerduty):
    return [incident["status"] for incident in pagerduty.incidents]


def test_a_stalls_alert_is_resolved_by_the_approval(wait, world, pagerduty):
    world.apply(domains=[{"name": "shop", "escalate_to": []}])
    proposal = world.propose()
    wait(minutes=30)
    delegation.ask_again(world.actor("oncall"), proposal)
    world.work()
    assert statuses(pagerduty) == ["triggered", "triggered"]
    world.approve(proposal, "owner")
    world.work()
    assert statuses(pagerduty) == ["triggered", "resolved"]


@pytest.mark.thorough
def test_a_failed_verifications_alert_is_resolved_by_a_new_plan(world, pagerduty):
    proposal = world.started()
    world.report(proposal)
    world.work()
    world.revise(proposal, manual(), manual("more"))
    world.work()
    assert statuses(pagerduty) == ["triggered", "resolved"]


@pytest.fixture
def siblings(world):
    names = ["north", "south", "west"]
    world.apply(assets=[{"name": n, "domain": "shop", "reads": "shop.orders"} for n in names])
    return names


@pytest.mark.thorough
def test_a_storm_that_arrives_one_failure_at_a_time_pages_once(wait, world, pagerduty, siblings):
    for name in siblings:
        report(world, finding(name))
        wait(seconds=10)
    wait(minutes=1)
    assert Incident.objects.filter(status="open").count() == 1
    assert statuses(pagerduty) == ["triggered"]


@pytest.mark.thorough
def test_a_second_problem_waits_only_briefly_and_only_under_a_shared_source(
    wait, world, pagerduty, siblings
):
    world.apply(assets=[{"name": "apart", "domain": "shop"}])
    for name in ("north", "south", "apart"):
        report(world, finding(name))
    assert len(pagerduty.incidents) == 2
    wait(seconds=45)
    assert len(pagerduty.incidents) == 3


@pytest.mark.thorough
def test_a_merged_incidents_alert_carries_on_without_paging_again(world, pagerduty):
    world.apply(
        checks=[
            {
                "name": "id-unique",
                "asset": "shop.orders",
                "kind": "unique",
                "column": "id",
                "severity": "low",
            }
        ]
    )
    world.run_check("id-unique")
    quiet, paged = Incident.objects.get(), world.open("payouts")
    world.work()
    merge(world.actor("oncall"), paged, quiet)
    world.work()
    assert statuses(pagerduty) == ["triggered"]
    proposal = world.started(incident=quiet)
    world.warehouse.remove_duplicate()
    world.report(proposal)
    world.work()
    assert statuses(pagerduty) == ["resolved"]


@pytest.mark.parametrize(("scopes_lacked", "cards"), [(set(), 1), ({"im:history"}, 2)])
def test_a_card_whose_reply_was_lost_is_found_and_kept_up_to_date(
    wait, world, slack, monkeypatch, scopes_lacked, cards
):
    def post_and_fail(call, answer=slack.answer):
        reply = answer(call)
        return Reply({}, 503) if call.path.endswith("postMessage") else reply

    slack.scopes -= scopes_lacked
    proposal = world.propose()
    with monkeypatch.context() as patch:
        patch.setattr(slack, "answer", post_and_fail)
        world.work()
    wait(seconds=5)
    assert len(slack.to("owner")) == cards
    world.deny(proposal, "owner")
    world.work()
    assert slack.to("owner")[-1]["text"].startswith("You denied")


def test_slacks_limit_on_one_conversation_holds_up_no_other(wait, world, slack, monkeypatch):
    refused = []

    def limit_the_channel(call, answer=slack.answer):
        if call.path.endswith("postMessage") and call.data["channel"] == "#shop":
            refused.append(call)
            return Reply({"ok": False, "error": "ratelimited"}, 429, {"Retry-After": "40"})
        return answer(call)

    world.apply(domains=[{"name": "shop", "channel": "#shop"}])
    with monkeypatch.context() as patch:
        patch.setattr(slack, "answer", limit_the_channel)
        world.propose(), world.propose()
        wait(seconds=39)
    assert (len(refused), len(slack.conversation(member("owner")))) == (1, 2)
    wait(seconds=1)
    assert len([m for m in slack.conversation("#shop") if not m.get("thread_ts")]) == 2
