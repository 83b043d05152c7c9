"""The coverage page and its routes."""

from contextlib import closing
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from catalog.models import Connection
from catalog.selectors import asset_by_name
from checks.kinds.monitor import Tuning
from checks.monitors.actions import tune
from checks.monitors.budgets import add_usage
from checks.monitors.models import Monitor
from checks.monitors.scanning import scan
from checks.monitors.selectors import monitor_of
from incidents import coverage
from spellbook.pages.catalog import estate_map
from tests.incidents.estate import Estate
from tests.incidents.findings import finding, report
from tests.spellbook.polls import POLL, poll_address


@pytest.fixture
def estate(clock, world):
    with closing(Estate(world)) as estate:
        yield estate


def api(world, path, body=None):
    headers, client = {"Authorization": f"Bearer {world.token()}"}, world.browser("owner")
    if body is None:
        return client.get(f"/api/v1{path}", headers=headers).json()
    return client.post(f"/api/v1{path}", body, "application/json", headers=headers).json()


def states(world):
    """Each table's own state, which must be the one that it is counted under."""
    counted = coverage.all_states()
    for state, ids in counted.ids.items():
        own = {each.asset.name: each.state for each in coverage.health_by_id(ids)}
        assert own == dict.fromkeys(own, state)
    return {each["asset"]: each["state"] for each in api(world, "/coverage/tables")["items"]}


def test_rule_12_only_a_table_that_was_just_measured_looks_healthy(clock, world, estate):
    assert set(states(world).values()) == {"waiting", "unwatched"}
    estate.run("DROP TABLE mart.methods")
    estate.scan()
    report(world, finding("mart.daily"))
    found = states(world)
    assert [found[name] for name in ("app.sales", "mart.methods", "mart.daily", "revenue")] == [
        "healthy",
        "skipped",
        "failing",
        "unwatched",
    ]
    clock.shift(timedelta(hours=5))  # No worker runs.
    assert "healthy" not in states(world).values()


def test_rule_12_a_pass_does_not_speak_for_another_table_or_rule(world, estate):
    estate.run("DELETE FROM mart.methods")
    estate.scan()
    tune(monitor_of(asset_by_name("mart.daily")).listed_check, Tuning(sensitivity="low"))
    tune(monitor_of(asset_by_name("app.shops")).listed_check, Tuning(), is_off=True)
    world.apply(assets=[{"name": "mart.sales", "table": "mart.other"}])
    names = ("mart.daily", "app.shops", "mart.sales", "mart.methods", "app.sales")
    found = states(world)
    assert [found[name] for name in names] == ["waiting", "off", "waiting", "skipped", "healthy"]
    estate.run("UPDATE app.sales SET amount = NULL")
    scan([asset_by_name("app.sales")])  # No worker opens an incident.
    assert states(world)["app.sales"] == "failing"
    connection = {"name": "warehouse", "kind": "postgres", "url": "${WAREHOUSE_URL}"}
    world.apply(connections=[connection | {"monitors": "off"}])
    assert set(states(world).values()) == {"off", "unwatched"}


def test_a_spent_budget_is_shown_with_what_it_skipped(world, estate):
    add_usage(Connection.objects.get(name="warehouse"), 3600)
    estate.scan()
    assert states(world)["mart.daily"] == "skipped"
    page = world.browser("auditor").get("/coverage/?state=skipped&q=DAILY").text
    assert "mart.daily" in page
    assert "budget of 30m on “warehouse” is spent" in page
    assert api(world, "/coverage")["connections"][0]["seconds_today"] == 3600


def test_scan_now_shows_its_progress(world, estate):
    oncall = world.browser("oncall")
    page = oncall.post("/coverage/", {"action": "scan"}, follow=True)
    assert "0 of 8 tables are done" in page.text
    assert oncall.get(poll_address(page), headers=POLL).status_code == 204
    world.work()
    after = oncall.get(poll_address(page), headers=POLL).text
    assert "tables are done" not in after
    assert "8 of 11 tables are healthy" in after
    assert api(world, "/scans", {"asset": "mart.daily"})["scans_waiting"] == 1


def test_a_connection_from_before_the_upgrade_is_offered_monitors(world, slack):
    stored = Connection.objects.get(name="warehouse")
    stored.config.pop("monitors")
    stored.save()
    world.work()
    admin, form = world.browser("admin"), {"action": "monitors_on", "connection": "warehouse"}
    assert "Monitors can watch 1 table on warehouse" in admin.get("/coverage/").text
    assert world.browser("owner").post("/coverage/", form).status_code == 403
    assert not Monitor.objects.exists()
    assert "Monitors are on" in admin.post("/coverage/", form, follow=True).text
    world.work()
    assert Monitor.objects.count() == 1


def test_a_large_estate_costs_no_more_queries_and_draws_a_part(world, monkeypatch):
    def queries():
        browser = world.browser("oncall")
        with CaptureQueriesContext(connection) as captured:
            browser.get("/coverage/")
        return len(captured)

    few = queries()
    chain = [{"name": f"t{n}", "reads": [f"t{(n - 1) // 2}"] if n else ["t99"]} for n in range(150)]
    world.apply(assets=chain)
    assert queries() == few
    found = coverage.all_states()
    for most, in_layers in [(2000, len(found.listed())), (100, 0)]:
        monkeypatch.setattr(estate_map, "MAX_IN_LAYERS", most)
        drawn = estate_map.draw_estate(found, [asset_by_name("t140").pk])
        assert sum(map(len, drawn.layers)) == in_layers
        assert len(drawn.boxes) == len(found.listed()) - drawn.undrawn <= estate_map.MAX_DRAWN
        assert {"t140", "t69", "t34"} <= {box.name for box in drawn.boxes}
        assert len({(box.x, box.y) for box in drawn.boxes}) == len(drawn.boxes)
