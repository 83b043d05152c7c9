"""No storms; merging, splitting and closing in bulk; and results that other tools report."""

from datetime import timedelta

import pytest
from django.utils import timezone

from catalog.selectors import asset_by_name
from checks.models import Check, CheckRun
from core.errors import Conflict, Forbidden, Invalid
from incidents.alerting import failure_groups
from incidents.alerting.signal_moves import split
from incidents.manual_merge import merge
from incidents.models import Incident
from receipts import log
from steps.hold.holds import record_hold
from tests.incidents.findings import finding, report
from tests.world import manual

MODELS = [f"model{number}" for number in range(80)]


def open_incidents():
    still_open = Incident.objects.filter(status="open")
    return sorted((each.asset.name, each.proof.count()) for each in still_open)


@pytest.fixture
def fan(world):
    world.apply(
        assets=[{"name": name, "domain": "shop", "reads": "shop.orders"} for name in MODELS]
    )


@pytest.mark.parametrize(
    "order",
    [
        "source last",
        "no source alarm",
        *(
            pytest.param(order, marks=pytest.mark.thorough)
            for order in ("together", "source first")
        ),
    ],
)
@pytest.mark.thorough
def test_a_late_source_that_fails_80_tests_is_one_incident_and_one_page(
    world, fan, pagerduty, order
):
    source, tests = [finding("shop.orders", "stale")], [finding(name) for name in MODELS]
    batches = {
        "together": [tests + source],
        "source first": [source, tests],
        "source last": [tests, source],
        "no source alarm": [tests],
    }[order]
    for batch in batches:
        report(world, *batch)
    assert open_incidents() == [("shop.orders", sum(map(len, batches)))]
    assert len(pagerduty.incidents) == 1


@pytest.mark.thorough
def test_a_storm_is_a_few_lines_in_the_channel(world, fan, slack):
    world.apply(domains=[{"name": "shop", "channel": "#shop"}])
    report(world, *map(finding, MODELS))
    assert len(slack.conversation("#shop")) == 5  # The incident, three signals and the diagnosis.


def test_unrelated_failures_stay_apart_even_when_one_model_reads_both(world):
    world.apply(
        assets=[{"name": "crm"}, {"name": "report", "reads": ["crm", "payouts"]}, {"name": "hr"}]
    )
    report(world, *map(finding, ["report", "crm", "shop.orders", "hr"]))
    assert open_incidents() == [("crm", 2), ("hr", 1), ("shop.orders", 1)]


def test_a_few_failures_among_many_passes_under_one_ancestor_stay_apart(world, fan):
    report(
        world, *map(finding, MODELS[:3]), *(finding(name, status="passed") for name in MODELS[3:])
    )
    assert len(open_incidents()) == 3


@pytest.mark.parametrize("is_together", [True, False])
@pytest.mark.parametrize(
    ("upstream", "edited_hours_ago", "expected"),
    [
        ("stale", 1, [("revenue", 2), ("shop.orders", 1)]),
        ("stale", 3, [("shop.orders", 3)]),  # It has passed since that edit.
        ("nulls", 1, [("shop.orders", 3)]),
    ],
)
@pytest.mark.thorough
def test_a_late_input_does_not_hide_a_model_that_broke_after_an_edit(
    wait, world, upstream, edited_hours_ago, expected, is_together
):
    report(world, finding("revenue", status="passed"))
    wait(hours=2)
    asset_by_name("revenue").changes.create(
        kind="sql_edited", happened_at=timezone.now() - timedelta(hours=edited_hours_ago)
    )
    source, models = finding("shop.orders", upstream), [finding("revenue"), finding("payouts")]
    for batch in [[source, *models]] if is_together else [[source], models]:
        report(world, *batch)
    assert open_incidents() == expected


@pytest.mark.thorough
def test_damage_joins_for_a_day_downstream_but_an_hour_upstream(wait, world):
    report(world, finding("revenue"))
    wait(hours=5)
    report(world, finding("payouts"))
    wait(hours=2)
    report(world, finding("shop.orders"))
    assert open_incidents() == [("revenue", 2), ("shop.orders", 1)]


def test_a_sources_late_alarm_gathers_its_incidents_but_not_one_being_fixed_away(world, fan):
    for name in MODELS[:2]:
        report(world, finding(name))
    first, second = Incident.objects.order_by("pk")
    world.propose(manual(asset=MODELS[1]), incident=second, checks=[])
    report(world, finding("shop.orders", "stale"))
    assert open_incidents() == [("shop.orders", 3)]
    assert Incident.objects.get(status="closed", ending="merged", merged_into=second) == first
    assert world.receipt(first).payload.outcome == "unverified"


def test_the_same_report_again_changes_nothing_and_an_older_one_raises_no_alarm(world):
    failure = finding("revenue", skipped=["payouts"])
    (incident,) = report(world, failure)
    entries = log.length(f"incident/{incident}")
    assert report(world, failure) == []
    assert (log.length(f"incident/{incident}"), CheckRun.objects.count()) == (entries, 1)
    assert log.history(f"incident/{incident}").skipped() == ["payouts"]
    report(world, finding("revenue", status="passed"))
    report(world, finding("revenue", at=timezone.now() - timedelta(days=1)))
    assert Incident.objects.get().phase == "recovered"


def test_rule_9_an_outside_check_verifies_only_by_a_report_begun_after_the_last_step(world):
    report(world, finding("shop.orders"))
    proposal = world.started(incident=Incident.objects.get(), checks=[])
    too_early = finding("shop.orders", status="passed")
    world.report(proposal)
    report(world, too_early)
    assert world.status(proposal) == "verifying"
    report(world, finding("shop.orders"))
    assert world.status(proposal) == "verification_failed"
    report(world, finding("shop.orders", status="passed"))
    assert world.receipt(proposal.case).payload.outcome == "verified"


def test_a_check_without_every_runs_when_a_run_that_wrote_its_asset_is_reported(world):
    report(world, written=["shop.orders"])
    assert set(CheckRun.objects.values_list("name", "status")) == {
        ("id-unique", "failed"),
        ("has-rows", "passed"),
    }


@pytest.mark.thorough
def test_merging_carries_the_checks_and_holds_over(world):
    world.run_check("id-unique")
    source, target = Incident.objects.get(), world.open("revenue")
    record_hold(world.actor("finance"), source, asset_by_name("payouts"), "")
    with pytest.raises(Forbidden):
        merge(world.actor("bot"), source, target)
    world.browser("oncall").post(source.get_absolute_url(), {"action": "merge", "into": target.pk})
    world.run_check("id-unique")
    assert open_incidents() == [("revenue", 1)]
    assert target.holds.get().status == "held"
    assert (
        f'Merged into <a href="{target.get_absolute_url()}"'
        in world.browser("auditor")
        .get(log.latest_receipt(source.log_subject).get_absolute_url())
        .text
    )
    # A person reported the target, so its checks coming back does not end it unasked.
    world.warehouse.remove_duplicate()
    world.run_check("id-unique")
    assert open_incidents() == [("revenue", 1)]


def test_an_incident_with_a_proposal_is_neither_merged_away_nor_split(world):
    report(world, finding("shop.orders"), finding("revenue"))
    incident = Incident.objects.get()
    world.propose(incident=incident)
    with pytest.raises(Conflict, match="has a proposal"):
        merge(world.actor("oncall"), incident, world.open())
    with pytest.raises(Conflict, match="stays whole"):
        split(world.actor("oncall"), incident, ["test.revenue.nulls"])


def test_what_a_person_split_stays_apart_and_each_part_ends_on_its_own_checks(world):
    failures = [("shop.orders", "nulls"), ("revenue", "nulls")]
    report(world, *(finding(*each) for each in failures))
    incident = Incident.objects.get()
    with pytest.raises(Invalid, match="at least one"):
        split(world.actor("oncall"), incident, [f"test.{asset}.nulls" for asset, _ in failures])
    world.browser("oncall").post(
        incident.get_absolute_url(), {"action": "split", "checks": "test.revenue.nulls"}
    )
    report(world, *(finding(*each) for each in failures))
    assert open_incidents() == [("revenue", 1), ("shop.orders", 1)]
    report(world, finding("shop.orders", status="passed"))
    assert open_incidents() == [("revenue", 1)]
    assert world.receipt(incident).payload.outcome == "recovered"


def test_closing_in_bulk_is_all_or_none_and_can_mute(clock, world):
    world.run_check("id-unique")
    ids = [Incident.objects.get().pk, world.open().pk]
    form = {"action": "close", "incidents": ids, "reason": "A migration.", "until": "2027-03-05"}
    oncall = world.browser("oncall")
    for mistake in ({"until": "2020-01-01"}, {"incidents": [*ids, 10**9]}, {"reason": ""}):
        assert oncall.post("/incidents/", form | mistake).status_code in (404, 422)
    assert len(open_incidents()) == 2
    oncall.post("/incidents/", form)
    world.run_check("id-unique")
    assert open_incidents() == []
    oncall.post(
        asset_by_name("shop.orders").get_absolute_url(), {"action": "unmute", "check": "id-unique"}
    )
    assert not Check.objects.get(name="id-unique").is_muted


def test_a_source_in_no_domain_still_pages_and_posts_for_what_it_broke(world, slack, pagerduty):
    world.apply(
        domains=[{"name": "shop", "channel": "#shop"}], assets=[{"name": "raw", "writes": "loader"}]
    )
    report(world, finding("raw", "stale"), finding("revenue"))
    assert (open_incidents(), len(pagerduty.incidents)) == ([("raw", 2)], 1)
    assert slack.conversation("#shop")


def test_nothing_joins_a_fix_under_way_by_lineage(world):
    world.run_check("id-unique")
    world.started(incident=Incident.objects.get())
    report(world, finding("payouts", "build_error"))
    assert open_incidents() == [("payouts", 1), ("shop.orders", 1)]


def test_merging_keeps_the_worse_severity(world):
    world.apply(
        checks=[
            {
                "name": "low",
                "asset": "shop.orders",
                "kind": "row_count",
                "max": 1,
                "severity": "low",
            }
        ]
    )
    world.run_check("low")
    target = Incident.objects.get()
    merge(world.actor("oncall"), world.open("payouts"), target)
    assert Incident.objects.get(status="open").severity == "high"


def test_a_check_tightened_while_a_proposal_names_it_still_raises_the_alarm(world):
    world.propose(checks=["has-rows"])
    world.apply(
        checks=[{"name": "has-rows", "asset": "shop.orders", "kind": "row_count", "min": 9}]
    )
    world.run_check("has-rows")
    assert len(open_incidents()) == 2


def test_grouping_takes_no_more_queries_when_more_incidents_are_open(
    world, django_assert_num_queries
):
    names = [f"apart{number}" for number in range(6)]
    world.apply(assets=[{"name": name} for name in names])
    report(world, *map(finding, names[1:]))
    assert len(open_incidents()) == 5
    failing = asset_by_name(names[0]).pk
    with django_assert_num_queries(5):
        assert [each.root for each in failure_groups.group({failing: []})] == [failing]
