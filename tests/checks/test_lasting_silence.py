"""Results that stop for good open one incident. A blip or a weekend opens none."""

import pytest

from checks import pushed_metrics
from incidents.models import Incident
from tests.incidents.findings import finding, report


def report_passes(world):
    report(world, finding("revenue", status="passed"), finding("payouts", status="passed"))


def test_a_sender_that_stops_opens_one_incident_which_recovers(wait, world):
    for _ in range(3):
        report_passes(world)
        wait(hours=1)
    wait(hours=2)
    wait(hours=12)
    assert not Incident.objects.exists()
    wait(hours=12)
    wait(minutes=1)
    assert Incident.objects.get().title.startswith("2 checks stopped reporting")
    report_passes(world)
    wait(minutes=1)
    assert world.receipt(Incident.objects.get()).payload.outcome == "recovered"


@pytest.mark.thorough
def test_the_first_weekend_of_a_weekday_job_opens_nothing(wait, world):
    wait(days=4, hours=8)
    for _ in range(3):
        report_passes(world)
        wait(hours=1)
    for _ in range(8):  # Until Monday, 08:30.
        wait(hours=8)
    assert not Incident.objects.exists()
    wait(hours=24)
    assert Incident.objects.count() == 1


@pytest.mark.thorough
def test_a_pushed_metric_that_is_late_once_opens_nothing_until_that_lasts(wait, world):
    sales = {"name": "sales", "asset": "revenue", "kind": "metric", "min": 1, "every": "1h"}
    world.apply(checks=[sales])
    for hours, incidents in [(3, 0), (3, 0), (5, 1)]:
        push = pushed_metrics.Push(metric="sales", points=[{"value": 5}])
        pushed_metrics.push(world.actor("bot"), push)
        for _ in range(hours):
            wait(minutes=61)
        assert Incident.objects.count() == incidents
    pushed_metrics.push(
        world.actor("bot"), pushed_metrics.Push(metric="sales", points=[{"value": 0}])
    )
    wait(minutes=1)
    wait(minutes=1)
    assert [each.phase for each in Incident.objects.order_by("pk")] == ["recovered", "needs_fix"]
    world.verify_log()
