"""One fault is one incident, at the first table that shows it."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from catalog.selectors import asset_by_name
from checks.monitors.scan_requests import scan_now
from checks.monitors.scanning import scan, scan_next
from checks.monitors.selectors import monitor_of, table_statuses
from checks.monitors.tuning import MonitorSettings, tune_monitors
from checks.mutes import mute
from core.errors import Conflict, Forbidden
from incidents import expected
from incidents.alerting.signals import raise_signals
from incidents.models import Incident
from receipts import log
from receipts.proof import events
from spellbook.cli.scan import scan_and_diagnose
from tests import snapshots
from tests.world import manual

MINUTES = timedelta(minutes=20)


@pytest.fixture
def scanned(clock, estate):
    snapshots.once_from_here(estate.scan)
    assert [incident.title for incident in Incident.objects.all()] == []
    clock.shift(MINUTES)
    return estate


def in_cents(estate):
    estate.run(f"UPDATE app.sales SET amount = amount * 100 WHERE {estate.last_day}")
    estate.build()


def state(name):
    asset = asset_by_name(name)
    return table_statuses([asset])[asset.pk].state


def turn_off(world, *names):
    for name in names:
        tune_monitors(world.actor("owner"), asset_by_name(name), MonitorSettings(enabled=False))


def test_the_incident_says_what_is_wrong_where_and_since_when(world, scanned, slack, text):
    world.apply(domains=[{"name": "shop", "channel": "#shop"}])
    in_cents(scanned)
    scan_and_diagnose()
    cause = scanned.cause()  # No worker has run.
    assert (cause.asset, cause.confidence, cause.evidence[0].factor) == ("app.sales", "likely", 100)
    incident = Incident.objects.get()
    assert incident.title.startswith("app.sales: amount ")
    assert str(scanned.yesterday) in incident.title
    page = world.browser("oncall").get(incident.get_absolute_url()).text
    assert re.search(r"<b>app\.sales\.amount: [a-z ]+ by day</b>", page)
    world.work()
    assert "Measured: app.sales: amount " in text(slack.conversation("#shop")[0])


@pytest.mark.thorough
def test_a_failure_downstream_waits_for_scans_upstream(world, scanned):
    in_cents(scanned)
    scan([asset_by_name("mart.daily")])
    assert raise_signals() == []
    while scan_next():
        pass
    world.work()
    incident = Incident.objects.get()
    assert world.events(incident, events.IncidentOpened)[0].event.asset == "app.sales"


@pytest.mark.thorough
def test_tables_that_fail_alike_below_an_unwatched_one_are_one_incident(world, scanned):
    turn_off(world, "app.sales", "mart.stg_sales", "mart.sales")
    scanned.run(f"INSERT INTO app.sales SELECT * FROM app.sales WHERE {scanned.last_day}")
    scanned.build()
    scanned.scan()
    assert (state("mart.daily"), state("mart.methods")) == ("failing", "failing")
    assert Incident.objects.count() == 1


@pytest.mark.thorough
def test_a_bad_edit_is_named_when_its_inputs_did_not_change(scanned):
    scanned.build(daily=scanned.models["daily"].replace("sum(amount)", "2 * sum(amount)"))
    scanned.scan()
    cause = scanned.cause()
    assert (cause.asset, cause.confidence, bool(cause.change)) == ("mart.daily", "likely", True)


@pytest.mark.thorough
def test_expected_accepts_every_table_of_the_incident_at_once(clock, world, scanned):
    in_cents(scanned)
    scanned.scan()
    expected.mark_expected(world.actor("owner"), Incident.objects.get())
    clock.shift(MINUTES)
    scanned.scan()
    assert Incident.objects.get().phase == "expected"
    assert (state("app.sales"), state("mart.daily")) == ("healthy", "healthy")


@pytest.mark.thorough
def test_expected_does_not_cover_a_fault_that_came_after_the_page_was_shown(clock, world, scanned):
    in_cents(scanned)
    scanned.scan()
    incident = Incident.objects.get()
    shown = expected.offer(incident, log.history(incident.log_subject)).digest
    clock.shift(MINUTES)
    scanned.run(f"UPDATE app.sales SET method = null WHERE {scanned.last_day}")
    scanned.scan()
    with pytest.raises(Conflict, match="has changed since"):
        expected.mark_expected(world.actor("owner"), incident, shown=shown)


@pytest.mark.thorough
@pytest.mark.parametrize("settings", [{"enabled": False}, {"ignore_columns": ["amount"]}])
def test_rule_9_tuning_does_not_weaken_an_open_incident(clock, world, scanned, settings):
    scanned.run(f"UPDATE app.sales SET amount = amount * 100 WHERE {scanned.last_day}")
    scanned.scan()
    incident = Incident.objects.get()
    tune_monitors(world.actor("owner"), asset_by_name("app.sales"), MonitorSettings(**settings))
    proposal = world.started(manual(asset="app.sales"), incident=incident, checks=[])
    clock.shift(MINUTES)
    world.report(proposal)
    world.work()
    assert Incident.objects.get().phase == "verification_failed"
    scanned.run(f"UPDATE app.sales SET amount = amount / 100 WHERE {scanned.last_day}")
    clock.shift(MINUTES)
    world.browser("owner").post(proposal.get_absolute_url(), {"action": "verify"})
    world.work()
    assert Incident.objects.get().phase == "verified"


@pytest.mark.thorough
def test_an_owner_tunes_in_the_browser_and_it_is_logged(world, scanned):
    asset = asset_by_name("app.sales")
    form = {"action": "tune", "enabled": "on", "sensitivity": "low", "ignore_columns": ["amount"]}
    form["measures"] = ["freshness", "schema", "uniqueness", "nulls", "categories", "level", "text"]
    assert world.browser("oncall").post(asset.get_absolute_url(), form).status_code == 403
    owner = world.browser("owner")
    assert owner.post(asset.get_absolute_url(), form | {"time_column": "no"}).status_code == 422
    nothing = owner.post(asset.get_absolute_url(), form | {"measures": []})
    assert (nothing.status_code, "ignores every measure" in nothing.text.lower()) == (422, True)
    assert "Ignored columns" in owner.post(asset.get_absolute_url(), form, follow=True).text
    logged = log.history(asset.log_subject).last(events.MonitorsTuned)
    tuned = {"ignore_measures": ["volume"], "ignore_columns": ["amount"], "sensitivity": "low"}
    assert (logged.entry.actor.name, logged.event.before, logged.event.after) == (
        "Owner",
        {},
        tuned,
    )
    scanned.run(f"UPDATE app.sales SET amount = amount * 100 WHERE {scanned.last_day}")
    scanned.scan()
    assert not Incident.objects.exists()
    with pytest.raises(Forbidden):
        tune_monitors(world.actor("owners-bot"), asset, MonitorSettings())


@pytest.mark.thorough
def test_dbt_meta_tunes_and_the_later_change_holds(world, estate):
    def settings(name="mart.daily"):
        return MonitorSettings.of(monitor_of(asset_by_name(name)))

    off = {"meta": {"spellbook": {"monitors": False}}}
    estate.meta = {
        "mart.daily": off,
        "app.sales": {"columns": {"amount": off}},
        "mart.sales": {"config": {"meta": {"spellbook": {"monitors": {"sensitivty": "low"}}}}},
    }
    (note,) = [each for each in estate.report().notes if "meta.spellbook" in each]
    assert "model.store.sales" in note
    assert "Did you mean “sensitivity”" in note
    estate.scan()
    assert (state("mart.daily"), monitor_of(asset_by_name("mart.daily")).scanned_at) == (
        "off",
        None,
    )
    assert settings("app.sales").ignore_columns == ["amount"]
    tune_monitors(world.actor("owner"), asset_by_name("mart.daily"), MonitorSettings())
    estate.meta.pop("app.sales")
    estate.report()
    assert (settings().enabled, settings("app.sales").ignore_columns) == (True, [])


def test_scan_now_needs_a_monitor_that_is_on(world):
    with pytest.raises(Conflict, match="No monitor is on for shop"):
        scan_now(world.actor("oncall"), asset_by_name("shop.orders"))


@pytest.mark.thorough
def test_an_odd_day_in_a_healthy_source_does_not_take_the_blame_for_an_edit(clock, estate):
    estate.run(f"DELETE FROM app.sales WHERE {estate.last_day} AND id % 7 = 0")
    estate.build()
    estate.scan()
    clock.shift(MINUTES)
    estate.run("INSERT INTO app.shops VALUES (9, 'Shop 9')")
    estate.build(sales=estate.models["sales"] + " where shop_id > 4")
    estate.scan()
    assert estate.cause().asset == "mart.sales"


@pytest.mark.thorough
def test_the_workers_leave_a_running_commands_failures_to_it(clock, world, scanned):
    in_cents(scanned)
    raised = []

    def as_a_worker_would(*progress):
        clock.shift(timedelta(seconds=1))
        raised.extend(raise_signals())

    scan([asset_by_name(name) for name in ("app.sales", "mart.stg_sales")], as_a_worker_would)
    assert raised == []
    clock.shift(timedelta(seconds=3))
    assert len(raise_signals()) == 1


@pytest.mark.thorough
def test_a_failed_build_is_named_although_a_muted_monitor_fails_upstream(clock, world, scanned):
    monitor = monitor_of(asset_by_name("app.sales"))
    mute(world.actor("owner"), [monitor.listed_check], timezone.now() + 10 * MINUTES)
    scanned.run(f"UPDATE app.sales SET amount = amount * 100 WHERE {scanned.last_day}")
    scanned.scan()
    scanned.report({"model.store.daily": "error"})
    assert scanned.cause().title == "mart.daily failed to build"


@pytest.mark.thorough
def test_a_load_that_stopped_has_a_chart_and_is_in_the_api(clock, world, scanned):
    clock.shift(timedelta(days=3))
    scanned.scan()
    incident, owner = Incident.objects.get(asset__name="app.sales"), world.browser("owner")
    assert "app.sales: rows by day" in owner.get(incident.get_absolute_url()).text
    token = {"Authorization": f"Bearer {world.token()}"}
    told = owner.get(f"/api/v1/incidents/{incident.pk}", headers=token).json()
    assert told["symptoms"][0]["evidence"][0]["kind"] == "stopped_load"
    assert told["diagnosis"]["causes"][0]["title"].startswith("app.sales has had no new rows since")


@pytest.mark.thorough
def test_a_table_with_no_days_shows_its_scans_before_and_after(world, scanned):
    scanned.build(stg_shops=scanned.models["stg_shops"] + " where id < 3")
    scanned.scan()
    page = world.browser("owner").get(Incident.objects.get().get_absolute_url()).text
    assert "<b>mart.stg_shops: rows</b>" in page
    assert re.search(r"Before .*<b>8</b>.*After .*<b>2</b>", page)
