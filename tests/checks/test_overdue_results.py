"""Rule 12: no result stays green once the next is overdue."""

from datetime import timedelta

import pytest
from django.utils import timezone

from accounts.actors import COMMAND
from checks import pushed_metrics
from checks.cadence import allowed_silence
from checks.mutes import mute
from checks.selectors import CheckState, broken_checks, check_by_name, freeze
from incidents.models import Incident
from incidents.pending_work import Tasks
from spellbook import imports
from tests.imports.samples import RAW, manifest, node, read, results
from tests.incidents.findings import finding, report

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
FEED = "source.store.app.feed"


def state(name):
    return CheckState.of(freeze(check_by_name(name)))


def freshness(*keys, status="pass", age=5):
    document = results(dict.fromkeys(keys, status), "sources", max_loaded_at_time_ago_in_s=age)
    document["metadata"]["generated_at"] = timezone.now().isoformat()
    project = manifest()
    project["sources"] |= node(FEED)
    return imports.from_dbt(COMMAND, read(project, document))


@pytest.mark.parametrize(
    ("gaps", "allowed"),
    [
        ([], 2 * DAY),
        ([7 * DAY], 14 * DAY),
        ([timedelta(minutes=1)] * 5, HOUR),
        ([DAY] * 8 + [10 * DAY], 2 * DAY),  # One outage teaches nothing.
        ([DAY] * 8 + [3 * DAY] * 2, 3.75 * DAY),  # Weekends do.
    ],
)
def test_the_silence_allowed_follows_the_gaps(gaps, allowed):
    assert allowed_silence(gaps) == allowed


def test_a_pushed_metric_without_every_cannot_stop_unnoticed(wait, world):
    world.apply(checks=[{"name": "sales", "asset": "revenue", "kind": "metric", "min": 1}])
    for _ in range(3):
        pushed_metrics.push(
            world.actor("bot"), pushed_metrics.Push(metric="sales", points=[{"value": 5}])
        )
        wait(hours=1)
    assert state("sales").passed
    wait(minutes=61)
    assert state("sales").run.summary == "Nothing has been pushed for over 2h."
    assert [check.name for check in broken_checks()] == ["sales"]
    pushed_metrics.push(
        world.actor("bot"), pushed_metrics.Push(metric="sales", points=[{"value": 5}])
    )
    assert state("sales").passed
    assert not broken_checks()


def test_a_reported_pass_lapses_and_a_reported_failure_does_not(wait, world):
    report(world, finding("revenue", status="passed"), finding("payouts"))
    wait(hours=47)
    assert state("test.revenue.nulls").passed
    wait(hours=2)
    assert state("test.revenue.nulls").run.summary == "Nothing has been reported for over 2d."
    assert state("test.payouts.nulls").status == "failed"
    (silent,) = Tasks(world.person("analyst")).blind_checks()
    mute(world.actor("analyst"), [silent], timezone.now() + 30 * DAY)
    assert not Tasks(world.person("analyst")).blind_checks()


def test_a_scheduled_pass_lapses_on_pages_and_the_api_while_no_worker_runs(clock, world):
    rows = {"name": "has-rows", "asset": "shop.orders", "kind": "row_count", "min": 1}
    world.apply(checks=[rows | {"every": "1h"}])
    world.work()
    browser, page = world.browser("owner"), check_by_name("has-rows").asset.get_absolute_url()
    version = browser.get(page).context["version"]
    clock.shift(2 * HOUR)
    assert state("has-rows").passed
    clock.shift(HOUR)
    overdue = "It is overdue: there has been no result for over 2h."
    assert overdue in browser.get(page, {"seen": version}, headers={"HX-Request": "true"}).text
    reply = browser.get("/api/v1/checks", headers={"Authorization": f"Bearer {world.token()}"})
    (run,) = [each["latest_run"] for each in reply.json()["items"] if each["name"] == "has-rows"]
    assert (run["status"], run["summary"]) == ("no_data", overdue)


@pytest.mark.thorough
def test_a_check_that_runs_with_each_build_lapses_when_builds_stop(wait, world):
    for _ in range(4):
        report(world, written=["shop.orders"])
        wait(hours=1)
    assert state("has-rows").passed
    wait(hours=2)
    assert state("has-rows").status == "no_data"


@pytest.mark.parametrize("others", [[RAW], []])
def test_a_source_that_dbt_leaves_out_has_no_data(wait, world, others):
    freshness(FEED, *others)
    wait(minutes=5)
    (note,) = freshness(*others).notes
    assert note.startswith("sources.json has no result for app.feed.")
    assert state(FEED).status == "no_data"
    assert all(state(key).passed for key in others)
    wait(minutes=5)
    freshness(FEED, *others)
    assert state(FEED).passed


def test_a_source_that_was_not_selected_is_left_alone(wait, world):
    freshness(FEED)
    for _ in range(2):
        wait(minutes=5)
        assert freshness(RAW).notes == []
    assert state(FEED).passed


def test_a_daily_source_is_not_expected_in_the_hourly_selection(wait, world):
    for _ in range(3):
        wait(days=1)
        freshness(RAW, FEED)
    wait(hours=1)
    assert freshness(RAW).notes == []
    assert state(FEED).passed


def test_an_empty_source_is_said_to_have_no_rows(world):
    freshness(FEED, status="error", age=63934206662.2)
    run = state(FEED).run
    assert (run.summary, run.value) == ("It has no rows, or none with a load time.", None)
    assert Incident.objects.get().asset.name == "app.feed"
