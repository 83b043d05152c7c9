"""Pushed and computed metrics, baselines, segments, schema drift and parity."""

import math
import random
from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.cases.endings import close_unverified
from catalog.models import AssetChange
from catalog.selectors import asset_by_name
from checks import pushed_metrics
from checks.models import Check, CheckRun, MetricPoint
from checks.mutes import mute
from checks.selectors import asset_states, broken_checks
from core.errors import Conflict, Invalid
from core.schemas import parse
from incidents.models import Incident
from receipts.proof import events

HOUR = timedelta(hours=1)


def push(world, *points, metric="orders"):
    run = pushed_metrics.push(
        world.actor("bot"), parse(pushed_metrics.Push, {"metric": metric, "points": list(points)})
    )
    world.work()
    return run


def usual(at):
    return 1000 + 400 * math.sin(at.hour / 24 * 2 * math.pi)


def history(days, scale=1.0, **more):
    noise, now = random.Random(1), timezone.now()
    times = [now - HOUR * back for back in range(days * 24, 0, -1)]
    return [{"at": at, "value": scale * usual(at) * noise.gauss(1, 0.02), **more} for at in times]


def latest(name):
    return CheckRun.objects.filter(name=name).latest("pk")


@pytest.fixture
def pushed(clock, world):
    world.apply(metrics=[{"name": "orders", "asset": "revenue"}])


def test_a_baseline_says_when_it_has_too_little_history_and_that_is_no_pass(world, pushed):
    run = push(world, *history(1)[-3:], {"value": 0})
    assert (run.status, run.summary[:18]) == ("learning", "Too little history")
    assert not Incident.objects.exists()


@pytest.mark.thorough
def test_a_drop_opens_an_incident_which_teaches_nothing_and_recovers_by_itself(
    clock, world, pushed
):
    assert push(world, *history(28)).status == "passed"
    for _ in range(30):
        assert push(world, {"value": 50}).status == "failed"
        clock.shift(HOUR)
    incident = Incident.objects.get()
    assert not MetricPoint.objects.filter(at__gte=incident.opened_at, is_trusted=True).exists()
    page = world.browser("auditor").get(incident.get_absolute_url()).text
    assert all(shape in page for shape in ("<polyline", "<polygon", "<rect"))
    push(world, {"value": usual(timezone.now())})
    assert world.receipt(incident).payload.outcome == "recovered"


def test_a_pushed_segment_that_vanishes_counts_as_zero(clock, world):
    world.apply(metrics=[{"name": "orders", "asset": "revenue", "segment_by": ["country"]}])
    push(
        world,
        *history(21, segment={"country": "FR"}),
        *history(21, 0.04, segment={"country": "DE"}),
    )
    run = push(world, {"value": usual(timezone.now()), "segment": {"country": "FR"}})
    assert run.summary.startswith("country=DE is 0; expected")
    (signal,) = world.events(Incident.objects.get(), events.SignalReceived)
    assert signal.event.symptom.shape == "missing_segment"


def test_a_retried_push_changes_nothing_and_the_past_cannot_be_rewritten(world, pushed):
    points = history(1)
    assert push(world, *points) == push(world, *points)
    with pytest.raises(Conflict, match="in order of time"):
        push(world, points[0] | {"value": 1})
    assert MetricPoint.objects.count() == 24


@pytest.mark.parametrize(
    ("metric", "point", "said"),
    [
        ("order", {"value": 1}, "Did you mean “orders”"),
        ("has-rows", {"value": 1}, "not a pushed metric"),
        ("orders", {"value": "NaN"}, "finite"),
        ("orders", {"value": 1, "at": "2999-01-01T00:00Z"}, "in the future"),
        ("orders", {"value": 1, "segment": {"country": "DE"}}, "takes no segment"),
    ],
)
def test_a_bad_push_is_refused_whole(world, pushed, metric, point, said):
    with pytest.raises(Invalid, match=said):
        push(world, *history(1), point, metric=metric)
    assert not MetricPoint.objects.exists()


SEGMENTED = [
    {"kind": "volume", "column": "placed_at", "window": "1d"},
    {"kind": "metric", "sql": "SELECT email, count(*) FROM shop.orders GROUP BY 1"},
]


@pytest.mark.parametrize("rule", SEGMENTED)
def test_a_segment_that_vanishes_from_the_warehouse_counts_as_zero(world, rule):
    world.apply(
        checks=[{"name": "each", "asset": "shop.orders", "segment_by": "email", "min": 1} | rule]
    )
    world.run_check("each")
    assert latest("each").summary == "2 segments as expected."
    world.warehouse.run("DELETE FROM shop.orders WHERE id = 1")
    world.run_check("each")
    assert latest("each").summary == "email=first@example.com is 0; expected at least 1."


def test_volume_counts_only_its_window_and_refuses_too_many_segments(world):
    recent = {
        "asset": "shop.orders",
        "kind": "volume",
        "column": "placed_at",
        "window": "150m",
        "min": 1,
    }
    world.apply(
        checks=[recent | {"name": "recent"}, recent | {"name": "by-id", "segment_by": "id"}]
    )
    world.run_check("recent")
    assert latest("recent").value == 2
    world.warehouse.run(
        "INSERT INTO shop.orders SELECT n, '', now() FROM generate_series(1, 300) n"
    )
    world.run_check("by-id")
    assert "over 200 segments" in latest("by-id").summary
    assert MetricPoint.objects.count() == 1


def test_a_muted_check_raises_no_alarm_until_its_date(wait, world):
    mute(world.actor("owner"), Check.objects.filter(name="id-unique"), timezone.now() + HOUR)
    world.run_check("id-unique")
    assert (latest("id-unique").status, Incident.objects.count()) == ("failed", 0)
    wait(hours=1)
    world.run_check("id-unique")
    assert Incident.objects.count() == 1


def test_schema_drift_is_recorded_fails_until_accepted_and_lets_new_columns_in(world):
    world.apply(checks=[{"name": "shape", "asset": "shop.orders", "kind": "schema"}])
    for change in ("SELECT 1", "ALTER TABLE shop.orders ADD note text"):
        world.warehouse.run(change)
        world.run_check("shape")
        assert latest("shape").status == "passed"
    world.warehouse.run("ALTER TABLE shop.orders RENAME email TO e_mail")
    world.warehouse.run("ALTER TABLE shop.orders ALTER id TYPE text")
    world.run_check("shape"), world.run_check("shape")
    assert latest("shape").summary == (
        "The column id changed from integer to text. "
        "The column email was probably renamed to e_mail."
    )
    assert sorted(AssetChange.objects.values_list("kind", flat=True)) == [
        "column_added",
        "column_renamed",
        "column_retyped",
    ]
    close_unverified(world.actor("owner"), Incident.objects.get(), "That was meant.")
    world.run_check("shape")
    assert latest("shape").status == "passed"


@pytest.mark.parametrize(
    ("rule", "status", "said"),
    [
        ({}, "failed", "The row count is 3 here and 1 in copy."),
        (
            {"compare": "sum", "column": "id", "other_column": "key"},
            "failed",
            "5 here and 4 in copy",
        ),
        (
            {"compare": "sum", "column": "id", "other_column": "key", "tolerance_percent": 25},
            "passed",
            "5 here",
        ),
        ({"compare": "newest", "column": "placed_at"}, "failed", "is 1h from that of copy"),
        ({"compare": "newest", "column": "placed_at", "max_lag": "1h"}, "passed", "is 1h from"),
        ({"compare": "sum", "column": "id"}, "error", "shop.copy has no column “id”"),
    ],
)
def test_parity_compares_two_assets(world, rule, status, said):
    world.warehouse.run(
        "CREATE TABLE shop.copy AS SELECT 4 AS key, placed_at FROM shop.orders WHERE id = 1"
    )
    world.apply(
        assets=[{"name": "copy", "connection": "warehouse", "table": "shop.copy"}],
        checks=[{"name": "same", "asset": "shop.orders", "kind": "parity", "other": "copy"} | rule],
    )
    world.run_check("same")
    assert latest("same").status == status
    assert said in latest("same").summary


def test_rule_9_an_emptied_table_does_not_pass_a_maximum(world):
    world.apply(checks=[{"name": "few", "asset": "shop.orders", "kind": "volume", "max": 2}])
    world.warehouse.run("TRUNCATE shop.orders")
    world.run_check("few")
    assert latest("few").status == "no_data"


def test_rule_9_a_point_dated_ahead_does_not_verify_a_step_done_after_it_was_pushed(wait, world):
    world.apply(metrics=[{"name": "orders", "asset": "shop.orders", "min": 10}])
    push(world, {"value": 0})
    proposal = world.started(incident=Incident.objects.get(), checks=[])
    push(world, {"value": 50, "at": timezone.now() + timedelta(minutes=4)})
    wait(minutes=2)
    world.report(proposal)
    world.work()
    assert world.status(proposal) == "verifying"


def test_rule_9_an_edited_metric_is_still_judged_as_its_incident_froze_it(wait, world):
    metric = {"name": "orders", "asset": "revenue", "min": 10}
    world.apply(metrics=[metric])
    push(world, {"value": 0})
    world.apply(metrics=[metric | {"min": 1}])
    for value, phase in ((5, "needs_fix"), (50, "recovered")):
        wait(hours=1)
        push(world, {"value": value})
        assert Incident.objects.get().phase == phase


def test_rule_9_a_baseline_stays_frozen_however_long_its_incident_lasts(clock, world, pushed):
    push(world, *history(28), {"value": 0})
    clock.shift(timedelta(weeks=8))
    assert push(world, {"value": usual(timezone.now())}).status == "passed"


def test_new_labels_start_a_new_history_and_too_many_are_refused(wait, world):
    for label in ("country", "method"):
        world.apply(metrics=[{"name": "orders", "asset": "revenue", "min": 1, "segment_by": label}])
        assert push(world, {"value": 5, "segment": {label: "a"}}).status == "passed"
        wait(days=1)
    one_each = [
        {"at": timezone.now() - HOUR / n, "value": 1, "segment": {"method": str(n)}}
        for n in range(1, 210)
    ]
    with pytest.raises(Invalid, match="over 200 segments"):
        push(world, *one_each)


def test_a_dropped_table_fails_its_schema_check_even_once_that_points_elsewhere(world):
    check = {"name": "shape", "asset": "shop.orders", "kind": "schema", "every": "5m"}
    world.apply(checks=[check], assets=[{"name": "pg_catalog.pg_am", "connection": "warehouse"}])
    world.work()
    world.warehouse.run("DROP TABLE shop.orders")
    world.run_check("shape")
    assert latest("shape").summary == "The table shop.orders is gone."
    world.apply(checks=[check | {"asset": "pg_catalog.pg_am"}])
    world.work()
    assert (Incident.objects.get().status, AssetChange.objects.count()) == ("open", 0)


def test_rule_12_a_metric_that_stops_arriving_is_no_longer_shown_as_passed(wait, world):
    def state():
        (found,) = asset_states(asset_by_name("revenue"))
        return found.status, broken_checks().count()

    world.apply(metrics=[{"name": "orders", "asset": "revenue", "min": 1, "every": "1h"}])
    wait(minutes=119)
    assert state() == ("not_run", 0)
    wait(minutes=1)
    assert state() == ("no_data", 1)
    push(world, {"value": 5})
    wait(minutes=119)
    assert state() == ("passed", 0)
    wait(hours=5)
    wait(hours=5)
    assert state() == ("no_data", 1)
    assert latest("orders").summary == "Nothing has been pushed for over 2h."
    # One run notes that it is overdue, and one more that the silence lasts.
    assert (CheckRun.objects.count(), Incident.objects.count()) == (4, 1)
    push(world, {"value": 5, "at": timezone.now() - 10 * HOUR})
    assert state() == ("passed", 0)


def test_a_learned_band_for_counts_is_given_in_whole_numbers(world, pushed):
    counts = [point | {"value": round(point["value"] / 10)} for point in history(14)]
    said = push(world, *counts, {"value": 0}).summary
    band = MetricPoint.objects.latest("at")
    assert band.low % 1
    assert said == f"Measured 0; expected {math.ceil(band.low)} to {math.floor(band.high)}."
